"""What the containers start with: Debian, wheels in place of PyPI, and files in place of a camera."""

from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
from PIL import Image

from facewire_lab.demo.photos import in_frame
from tests.common.vision_samples import as_bgr, orl
from tests.deploy import wheels
from tests.deploy.machines import PACKAGES, build_image

PEOPLE = 4
_PYTHON_AND_NUMPY = {"bookworm": ("3.11", wheels.BOOKWORM_NUMPY), "trixie": ("3.13", wheels.TRIXIE_NUMPY)}


def _fetch_wheels(directory, python, numpy):
    pins = wheels.resolve("postgres", None, python)
    wheels.download(directory, pins, python)
    if older := set(wheels.resolve("sensor", numpy, python)) - {*pins, f"numpy=={numpy}"}:
        wheels.download(directory, older, python)


def build_host_image(directory, suite="bookworm", packages=()):
    """Returns the image, and the SSH key that it admits."""
    image, key = directory / "image", directory / "key"
    with ThreadPoolExecutor() as pool:
        download_task = pool.submit(_fetch_wheels, directory / "wheels", *_PYTHON_AND_NUMPY[suite])
        build_image(image, key, suite, (*PACKAGES, *packages))
        download_task.result()
    (directory / "wheels").rename(image / "srv/wheels")
    (image / "etc/pip.conf").write_text("[global]\nno-index = true\nfind-links = /srv/wheels\n")
    return image, key


def write_stills(directory, shots):
    random = np.random.default_rng(0)
    for name in list(orl())[:PEOPLE]:
        (directory / name).mkdir(parents=True)
        for shot in shots:
            Image.fromarray(in_frame(orl()[name][shot], random)).save(directory / name / f"{shot}.png")
    return directory


def write_video(path):
    frame = as_bgr(in_frame(next(iter(orl().values()))[0], np.random.default_rng(0)))
    video = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"MJPG"), 10, frame.shape[1::-1])
    for shift in range(20):
        video.write(np.roll(frame, shift, axis=1))
    video.release()
