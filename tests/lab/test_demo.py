import json
import subprocess

import httpx
import numpy as np
import pytest
from PIL import Image

from facewire_common.errors import ConfigError
from facewire_common.vision.image_io.discovery import list_images
from facewire_lab.demo.photos import in_frame, split, write_orl
from facewire_lab.testing.harness import FACEWIRE
from tests.common.vision_samples import orl
from tests.integrations.support import write_models


def demo(*options):
    done = subprocess.run([*FACEWIRE, "demo", *map(str, options)], capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_the_demo_names_people_in_whole_frames_and_no_stranger():
    groups = {group["mode"]: group for group in map(json.loads, demo("--json").splitlines())}

    assert groups.keys() == {"atc", "cta"}
    assert groups["atc"]["bits_per_face"] <= 26 * 8 < groups["cta"]["bits_per_face"] / 20
    for group in groups.values():
        assert group["faces"] > 100
        assert group["candidate_accuracy"] > 0.9
        assert group["person_accuracy"] > 0.5
        assert group["strangers_named"] == 0


@pytest.mark.parametrize("options", [[], ["--faces"]])
@pytest.mark.soak
def test_the_demo_takes_a_directory_of_whole_photos_or_of_crops(tmp_path, options):
    rng = np.random.default_rng(1)
    for name in list(orl())[:3]:
        (tmp_path / name).mkdir()
        for index, photo in enumerate(orl()[name][:4]):
            image = np.pad(photo, ((24, 24), (34, 34)), mode="edge") if options else in_frame(photo, rng)
            Image.fromarray(image).save(tmp_path / name / f"{index}.png")

    rows = {line.split("  ")[0]: line.split() for line in demo("--photos", tmp_path, *options).splitlines()}

    assert rows["faces"][-2:] == ["6", "6"]
    assert rows["accuracy of the best match"][-2:] == ["100.0%", "100.0%"]


def test_strangers_are_replayed_but_never_enrolled(tmp_path):
    strangers = write_orl(tmp_path / "all", crops=False)
    split(tmp_path / "all", tmp_path / "gallery", tmp_path / "probes", strangers)

    enrolled, replayed = ({path.resolve() for path in list_images(tmp_path / part)} for part in ("gallery", "probes"))
    assert not enrolled & replayed and enrolled | replayed == set(list_images(tmp_path / "all"))
    assert {path.parent.name for path in replayed} - {path.parent.name for path in enrolled} == set(strangers)


def test_a_directory_without_people_is_refused(tmp_path):
    with pytest.raises(ConfigError, match="two or more people"):
        split(tmp_path, tmp_path / "gallery", tmp_path / "probes")


def test_keep_prints_a_console_link_and_serves_pictures(tmp_path):
    models, photo_directory = write_models(tmp_path), tmp_path / "photos"
    for name in list(orl())[:2]:
        (photo_directory / name).mkdir(parents=True)
        for index, photo in enumerate(orl()[name][:2]):
            Image.fromarray(np.pad(photo, ((24, 24), (34, 34)), mode="edge")).save(
                photo_directory / name / f"{index}.png"
            )
    command = [*FACEWIRE, "demo", "--photos", photo_directory, "--models", models, "--faces", "--keep"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as process:
        try:
            url, code = next(line for line in process.stderr if "/#login=" in line).strip().split("/#login=")
            with httpx.Client(base_url=url, trust_env=False, timeout=60) as client:
                token = client.post("/login", headers={"Authorization": f"Bearer {code}"}).json()["token"]
                client.headers["Authorization"] = f"Bearer {token}"
                for node, media_type in (("atc", "image/webp"), ("cta", "image/jpeg")):
                    path = (
                        f"/api/v1/events/{client.get('/api/v1/events', params={'node': node}).json()['items'][0]['id']}"
                    )
                    assert client.post(f"{path}/thumbnail").headers["Content-Type"] == media_type
                    assert client.get(f"{path}/similar").status_code == 200
        finally:
            process.terminate()
