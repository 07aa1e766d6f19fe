"""Re-encodes sightings whose bundle the sink does not know, as after it was restored from an older backup."""

from collections.abc import Callable
from functools import cache

from facewire_common.errors import MalformedBundleError
from facewire_common.protocol.messages import TAG_BYTES, Mode
from facewire_sensor.plan.manager import PlanManager
from facewire_sensor.plan.processing_config import ProcessingConfig
from facewire_sensor.storage.record import Record


class Transcoder:
    def __init__(self, plans: PlanManager, processing_config: ProcessingConfig, run_id: int) -> None:
        self._plans, self._processing_config = plans, processing_config
        self._origin = run_id, processing_config.plan.bundles[0][:TAG_BYTES]
        self._get_converter = cache(self._load_converter)

    def transcode(self, record: Record) -> Record | None:
        """`record` in the plan's most accurate bundle, or None if its payload cannot be converted."""
        bundle_tag, is_jpeg = record.origin[1], record.mode is Mode.CTA
        if bundle_tag == self._origin[1]:
            return None
        payload = self._get_converter(bundle_tag, is_jpeg)(record.payload) if record.payload else b""
        if payload is None:
            return None
        # After a restore, the local match's person id may belong to somebody else, so the sink matches it again.
        mode = Mode.CTA if is_jpeg else Mode.ATC
        return record._replace(origin=self._origin, mode=mode, payload=payload, local_match=None)

    def _load_converter(self, bundle_tag: bytes, is_jpeg: bool) -> Callable[[bytes], bytes | None]:
        bundle, extractor_id = self._plans.find_bundle(bundle_tag), self._processing_config.models.profile.extractor_id
        if bundle is None or bundle.models.profile.extractor_id != extractor_id:
            return lambda _: None
        if is_jpeg:
            return lambda payload: payload
        try:
            source = bundle.load_codec(self._plans.blobs.read)
            target = self._plans.read_bundle(self._processing_config.plan.bundles[0].hex())
            target_codec = target.load_codec(self._plans.blobs.read) if target else None
        except (FileNotFoundError, MalformedBundleError):
            return lambda _: None
        if source is None or target_codec is None or not source.is_invertible:
            return lambda _: None

        def convert(payload: bytes) -> bytes | None:
            vectors, is_valid = source.decode([payload])
            return target_codec.encode(source.reconstruct(vectors)[0]) if is_valid[0] else None

        return convert
