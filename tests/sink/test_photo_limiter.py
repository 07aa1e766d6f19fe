"""The bound on photos that are processed at once."""

import io
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

from PIL import Image

from facewire_sink.gallery.photo_limiter import PhotoLimiter
from tests.common.vision_samples import encode
from tests.support.waiting import wait_until


def test_two_large_photos_are_processed_at_once_and_a_small_one_does_not_wait():
    large, small = (encode(Image.new("1", size)) for size in [(4000, 3000), (640, 480)])
    started, release = [], threading.Event()

    def block(content):
        started.append(content)
        return release.wait(30)

    with closing(PhotoLimiter()) as limiter, ThreadPoolExecutor(12) as requests:
        futures = [requests.submit(limiter.process, io.BytesIO(large), block) for _ in range(12)]
        wait_until(lambda: len(started) >= 2)
        assert limiter.process(io.BytesIO(small), len) == len(small)
        started_count = len(started)
        release.set()
    assert started_count == 2
    assert all(future.result() for future in futures)
