"""Making footage, and watching sources and pipelines work on it."""

import threading

import cv2

from facewire_common.datatypes import Frame
from facewire_sensor.capture import CameraConfig, open_source


def opened(source, **settings):
    return open_source(str(source), CameraConfig(**settings), threading.Event())


def read_all(source, **settings):
    with opened(source, **settings) as frames:
        found = list(iter(frames.read, None))
        assert frames.ended
    return found


def write_video(path, pictures, fps=10):
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"MJPG"), fps, pictures[0].shape[1::-1])
    for pixels in pictures:
        writer.write(pixels)
    writer.release()
    return path


def play(pipeline, pictures, fps=30, start_s=0.0):
    """Each visit, with the scene time at which it was reported."""
    reports, now_s = [], start_s
    for index, pixels in enumerate(pictures):
        now_s = start_s + index / fps
        reports += [(now_s, visit) for visit in pipeline.step(Frame(pixels, index, index, now_s))]
    return reports + [(now_s, visit) for visit in pipeline.flush()]
