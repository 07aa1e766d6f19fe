"""Selects a site's models, and extracts the gallery again when they change."""

import hashlib
import logging
from concurrent.futures import Executor

from facewire_common.datatypes import Floats, Progress
from facewire_common.errors import ConfigError, InvalidImageError
from facewire_common.vision.extractors.quantised import get_quantised_key, make_quantised_embedder
from facewire_common.vision.models import Models
from facewire_common.vision.photos import extract_stored_features
from facewire_common.vision.registry import resolve_models, update_calibration
from facewire_common.vision.spec import ModelSpec
from facewire_sink.services.photo_batches import process_photos
from facewire_sink.store import audit, bundles, people
from facewire_sink.store.database import Connection, Database
from facewire_sink.store.settings import SettingKey

MODEL_SPEC = SettingKey[dict[str, object] | None]("models", None)
DEFAULT_MODELS = "opencv"

log = logging.getLogger(__name__)


def open_models(database: Database, choice: str | None, workers: Executor, progress: Progress) -> Models:
    """The site's own models, or those chosen, in which case the gallery is extracted again."""
    with database.read() as connection:
        stored = MODEL_SPEC.read(connection)
        before = update_calibration(ModelSpec.model_validate(stored)) if stored else None
    if before is not None and choice is None:
        return _load_stored_models(database, before)
    spec, blobs = resolve_models(choice or DEFAULT_MODELS)
    if spec.profile.unit_length and not spec.profile.impostor_cosine:
        raise ConfigError(
            f"the models.toml of {choice} has no impostor_cosine, without which strangers cannot be told apart; "
            f"measure it with `facewire lab calibrate DIR --models {choice}`"
        )
    if spec != before:
        if database.coordinator.count_peers():
            raise ConfigError("other sinks are serving this site with other models; stop them all, or omit --models")
        bundles.put_blobs(database, blobs)
    models = _load_stored_models(database, spec)
    if spec != before:
        _extract_gallery(database, models, workers, progress)
        with database.write() as connection:
            MODEL_SPEC.write(connection, spec.model_dump(mode="json"))
            audit.append_entry(connection, "sink", "models.set", extractor_id=spec.profile.extractor_id)
    return models


def _load_stored_models(database: Database, spec: ModelSpec) -> Models:
    """Makes and stores the embedder's 8-bit form, if it has one and the database lacks it."""

    def read_blob(digest: str) -> memoryview:
        with database.read() as connection:
            return bundles.read_blob(connection, digest)

    with database.read() as connection:
        digests = bundles.QUANTISED_EMBEDDER.read(connection)
    key = get_quantised_key(spec)
    if key in digests:
        return Models(spec, read_blob, read_blob(digests[key]))
    blob, digests = make_quantised_embedder(spec, read_blob), {}
    if key is not None and blob is not None:
        digests[key] = hashlib.sha256(blob).hexdigest()
        bundles.put_blobs(database, {digests[key]: blob})
    with database.write() as connection:
        bundles.QUANTISED_EMBEDDER.write(connection, digests)
    return Models(spec, read_blob, blob)


def _extract_gallery(database: Database, models: Models, workers: Executor, progress: Progress) -> None:
    extractor_id = models.profile.extractor_id

    def extract_features(photo_id: int) -> Floats | None:
        with database.read() as connection:
            photo = people.get_photo(connection, photo_id)
        try:
            if photo.content is None:
                raise InvalidImageError("it was enrolled from a sighting, which has no picture")
            return extract_stored_features(models, photo.content, photo.landmarks)
        except InvalidImageError as error:
            log.warning("photo %d of person %d is kept but not used: %s", photo_id, photo.person_id, error)
            return None

    def store_features(connection: Connection, photo_id: int, features: Floats) -> None:
        people.add_features(connection, photo_id, extractor_id, features)

    with database.read() as connection:
        photo_ids = people.list_photos_without_features(connection, extractor_id)
    process_photos(
        database, workers, progress, "Extracting the gallery again", photo_ids, extract_features, store_features
    )
