"""Start-up tasks that bring stored photos up to date: removing metadata, and measuring quality."""

import logging
from concurrent.futures import Executor

from facewire_common.datatypes import Progress
from facewire_common.errors import InvalidImageError
from facewire_common.vision.image_io.metadata import strip_metadata
from facewire_common.vision.models import Models
from facewire_common.vision.photos import measure_stored_quality
from facewire_common.vision.quality import LOW_QUALITY
from facewire_sink.gallery.sighting_quality import get_sighting_quality
from facewire_sink.services.photo_batches import process_photos
from facewire_sink.store import people, strangers
from facewire_sink.store.database import Connection, Database
from facewire_sink.store.settings import SettingKey

_METADATA_STRIPPED = SettingKey("photo_metadata_stripped", False)
_SIGHTINGS_LINKED = SettingKey("sighting_faces_linked", False)

log = logging.getLogger(__name__)


def upgrade_gallery(database: Database, models: Models, workers: Executor, progress: Progress) -> None:
    """Call it before the gallery is loaded. Each step is idempotent, so an interrupted one is simply repeated."""
    with database.read() as connection:
        is_stripped, is_linked = _METADATA_STRIPPED.read(connection), _SIGHTINGS_LINKED.read(connection)
    if not is_stripped:
        _strip_stored_metadata(database, workers, progress)
    if not is_linked:
        with database.write() as connection:
            for photo_id, event in strangers.link_sighting_faces(connection):
                people.set_quality(connection, photo_id, None, get_sighting_quality(event))
            _SIGHTINGS_LINKED.write(connection, True)
    if models.profile.unit_length:
        _measure_stored_photos(database, models, workers, progress)


def _strip_stored_metadata(database: Database, workers: Executor, progress: Progress) -> None:
    failed_ids: list[int] = []

    def strip_photo(photo_id: int) -> bytes | None:
        with database.read() as connection:
            content = people.get_photo(connection, photo_id).content or b""
        try:
            stripped = strip_metadata(content)
        except InvalidImageError as error:
            log.warning("photo %d keeps its metadata until a start-up at which it can be decoded: %s", photo_id, error)
            failed_ids.append(photo_id)
            return None
        return None if stripped == content else stripped

    with database.read() as connection:
        photo_ids = people.list_image_photo_ids(connection)
    process_photos(
        database, workers, progress, "Removing metadata from photos", photo_ids, strip_photo, people.set_content
    )
    if (not photo_ids or database.purge_deleted_data()) and not failed_ids:
        with database.write() as connection:
            _METADATA_STRIPPED.write(connection, True)


def _measure_stored_photos(database: Database, models: Models, workers: Executor, progress: Progress) -> None:
    extractor_id = models.profile.extractor_id

    def measure_photo(photo_id: int) -> float | None:
        with database.read() as connection:
            photo = people.get_photo(connection, photo_id)
        try:
            quality = measure_stored_quality(models, photo.content or b"", photo.landmarks)
        except InvalidImageError as error:
            log.warning("the quality of photo %d of person %d cannot be measured: %s", photo.id, photo.person_id, error)
            return None
        if quality < LOW_QUALITY:
            log.warning("photo %d of person %d is too poor to use (quality %.2f)", photo.id, photo.person_id, quality)
        return quality

    def store_quality(connection: Connection, photo_id: int, quality: float) -> None:
        people.set_quality(connection, photo_id, extractor_id, quality)

    with database.read() as connection:
        photo_ids = people.list_image_photo_ids(connection, unmeasured_for=extractor_id)
    process_photos(
        database, workers, progress, "Measuring the quality of photos", photo_ids, measure_photo, store_quality
    )
