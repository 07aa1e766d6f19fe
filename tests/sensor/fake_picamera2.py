"""A stand-in for picamera2 0.3.36 with its byte order, padded rows, buffer rules and errors."""

import os
import time
from types import SimpleNamespace

import numpy as np

_CHANNELS = {"RGB888": [2, 1, 0], "BGR888": [0, 1, 2], "XBGR8888": [0, 1, 2, 2]}
# The sensor modes of Camera Modules 2 and 3: size, frame rate and crop.
IMX219 = [
    ((640, 480), 206, (1000, 752, 1280, 960)),
    ((1640, 1232), 41, (0, 0, 3280, 2464)),
    ((1920, 1080), 47, (680, 692, 1920, 1080)),
    ((3280, 2464), 21, (0, 0, 3280, 2464)),
]
IMX708 = [
    ((1536, 864), 120, (768, 432, 3072, 1728)),
    ((2304, 1296), 56, (0, 0, 4608, 2592)),
    ((4608, 2592), 14, (0, 0, 4608, 2592)),
]


def make_picamera2():
    """A module, and the state of the hardware behind it, which a test may change at any time."""
    harness = SimpleNamespace(
        plugged=True, busy=False, loose=False, stuck=False, autofocus=False, configs=[], open=0, misuse=[]
    )

    harness.modes, harness.camera_count, harness.indices, harness.main_copy_count = IMX708, 1, [], 0

    class Request:
        def __init__(self, camera):
            self._camera, self._released = camera, False
            self._stamp = 1 if harness.stuck else time.monotonic_ns()

        def make_array(self, name):
            """A red scene with a blue top-left corner, cut from a buffer whose rows are padded to 64 bytes."""
            stream = self._camera.config[name]
            if stream["format"] == "YUV420":
                width, height = stream["size"]
                planes = np.full((height * 3 // 2, width + 64 - width % 64), 99, np.uint8)
                planes[:height, :width] = 67
                return planes
            if self._released or self._camera.is_closed:
                harness.misuse.append("read a buffer that was given back")
            harness.main_copy_count += 1
            (width, height), channels = stream["size"], _CHANNELS[stream["format"]]
            rgb = np.full((height, width, 3), (200, 10, 10), np.uint8)
            rgb[:8, :8] = 10, 10, 200
            row = width * len(channels)
            buffer = np.full((height, row + -row % 64), 99, np.uint8)
            buffer[:, :row] = rgb[..., channels].reshape(height, row)
            return buffer[:, :row].reshape(height, width, len(channels))

        def get_metadata(self):
            return {"SensorTimestamp": self._stamp}

        def release(self):
            if self._released:
                harness.misuse.append("released twice")
                raise RuntimeError("CompletedRequest: lock now has negative ref_count")
            self._released = True
            self._camera.held -= 1

    class Picamera2:
        @staticmethod
        def global_camera_info():
            return [{"Model": "imx708", "Id": "/base/soc/i2c0mux", "Num": 0}] * harness.camera_count * harness.plugged

        def __init__(self, camera_num=0):
            self.global_camera_info()[camera_num]
            harness.indices.append(camera_num)
            read_end, self.notifyme_w = os.pipe()
            self.notifymeread, self.is_open, self.is_closed = os.fdopen(read_end, "rb"), False, False
            if harness.busy or harness.open:
                cause = RuntimeError("Failed to acquire camera: Device or resource busy")
                raise RuntimeError("Camera __init__ sequence did not complete.") from cause
            harness.open += 1
            self.is_open = True
            self.sensor_modes = [
                {"size": size, "fps": fps, "crop_limits": crop, "bit_depth": 10} for size, fps, crop in harness.modes
            ]
            self.camera_controls = dict.fromkeys(["FrameRate", "ExposureTime", *["AfMode"] * harness.autofocus])
            self.held, self._queued_job, self._started = 0, False, False

        def create_video_configuration(self, main, display="main", encode="main", buffer_count=6, queue=True, **rest):
            main = {"format": "XBGR8888", **main, "size": tuple(side - side % 2 for side in main["size"])}
            return {"main": main, "buffer_count": buffer_count, "queue": queue, **rest}

        def configure(self, config):
            if unknown := config["controls"].keys() - self.camera_controls.keys():
                raise RuntimeError(f"Control {unknown.pop()} is not advertised by libcamera")
            self.config = config
            harness.configs.append(config)

        def camera_configuration(self):
            return self.config

        def start(self):
            self._started = True

        def capture_request(self, wait=None):
            if self._queued_job or not self._started or wait is None:
                harness.misuse.append("a capture that could block for ever")
            if harness.loose or self.held >= self.config["buffer_count"]:
                time.sleep(wait)
                self._queued_job = True
                raise TimeoutError
            time.sleep(0.005)
            self.held += 1
            return Request(self)

        def cancel_all_and_flush(self):
            self._queued_job = False

        def stop(self):
            if self._queued_job:
                harness.misuse.append("stop() behind a queued capture")

        def close(self):
            if self.is_open:
                self.is_open, self.is_closed = False, True
                self.notifymeread.close()
                os.close(self.notifyme_w)
                harness.open -= 1

    return SimpleNamespace(Picamera2=Picamera2), harness
