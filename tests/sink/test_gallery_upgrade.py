"""Start-up on a gallery that was stored with metadata and without qualities."""

import hashlib
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import cv2
import numpy as np
import pytest

from facewire_common.vision.image_io.decode import decode_image
from facewire_common.vision.photos import find_subject
from facewire_common.vision.quality import LOW_QUALITY, MIN_ENROLMENT_QUALITY
from facewire_sink.services.gallery_upgrade import upgrade_gallery
from facewire_sink.store import events, people, strangers
from facewire_sink.store.database import Database
from tests.common.test_image_metadata import SECRET, build_exif
from tests.common.vision_samples import cached_models, encode, read_pixels


@pytest.fixture(params=["sqlite", pytest.param("postgres", marks=pytest.mark.system)])
def database(request, tmp_path):
    is_sqlite = request.param == "sqlite"
    location = tmp_path / "facewire.db" if is_sqlite else request.getfixturevalue("postgres").new_url()
    with closing(Database(location)) as database:
        yield database


def store_face(database, models, digest, content=None, landmarks_xy=None):
    with database.write() as connection:
        photo_id = people.add_photo(connection, people.add(connection, digest), digest, content, landmarks_xy)
        people.add_features(connection, photo_id, models.profile.extractor_id, np.ones(models.profile.dimensions))
    return photo_id


def upgrade_and_read_qualities(database, models):
    with ThreadPoolExecutor(2) as workers:
        upgrade_gallery(database, models, workers, lambda *_: None)
    with database.read() as connection:
        return [
            quality for faces in people.read_features(connection, models.profile.extractor_id) for quality in faces[2]
        ]


def test_stored_photos_lose_their_metadata_but_not_their_orientation(database, tmp_path):
    models = cached_models("builtin")
    pixels = np.random.default_rng(0).integers(0, 256, (300, 200, 3), np.uint8)
    originals = [encode(pixels, "JPEG", exif=build_exif(orientation)) for orientation in (1, 6)]
    photo_ids = [store_face(database, models, str(index), content) for index, content in enumerate(originals)]
    upgrade_and_read_qualities(database, models)
    with database.read() as connection:
        contents = [people.get_photo(connection, photo_id).content for photo_id in photo_ids]
        assert len(people.find_photos_by_digest(connection, ["0", "1"])) == 2
    for content, original in zip(contents, originals, strict=True):
        assert SECRET not in content
        assert np.array_equal(decode_image(content).pixels_bgr, decode_image(original).pixels_bgr)
    assert not any(SECRET in path.read_bytes() for path in tmp_path.glob("facewire.db*"))


def test_stored_photos_that_are_blurred_or_upside_down_get_a_low_quality(database, shared):
    models = cached_models(str(shared / "models"))
    sharp = read_pixels(min((shared / "data/lfw/gallery").glob("*/*")))
    landmarks_xy = find_subject(models, sharp).landmarks_xy[0]
    for index, pixels in enumerate([sharp, cv2.GaussianBlur(sharp, (0, 0), 6), np.ascontiguousarray(sharp[::-1])]):
        store_face(database, models, str(index), encode(pixels), landmarks_xy)
    sharp_quality, *poor_qualities = upgrade_and_read_qualities(database, models)
    assert sharp_quality >= MIN_ENROLMENT_QUALITY
    assert max(poor_qualities) < LOW_QUALITY


def test_faces_from_sightings_are_judged_by_their_events_box(database):
    models = cached_models("builtin")
    rows = [events.EventRow(1, 1, 0, 0, 0, 0, side, side, 1, 1, 1, 1, code=bytes([side])) for side in (33, 120)]
    with database.write() as connection:
        events.append_events(connection, rows)
    for code in (rows[0].code, rows[1].code, b"of an expired event"):
        store_face(database, models, hashlib.sha256(code).hexdigest())
    small, large, unknown = upgrade_and_read_qualities(database, models)
    assert small < LOW_QUALITY
    assert large == pytest.approx(MIN_ENROLMENT_QUALITY)
    assert np.isnan(unknown)
    with database.read() as connection:
        assert len(strangers.list_sighting_faces(connection, events.find_event(connection, 2))) == 1
