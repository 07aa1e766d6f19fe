"""Reads one source's frames, runs the pipeline on them, and appends the sightings to the outbox."""

import logging
import time
from contextlib import nullcontext
from datetime import UTC, datetime
from typing import NamedTuple

from facewire_common.errors import ConfigError
from facewire_common.protocol.messages import MAX_NAME_LENGTH, Mode, Plan
from facewire_common.vision.image_io.thumbnail import encode_thumbnail
from facewire_common.vision.quality import LOW_QUALITY
from facewire_sensor.camera_setup import CameraSetup
from facewire_sensor.capture import FrameSource
from facewire_sensor.encoder import FaceEncoder
from facewire_sensor.hook import Hook, HookInput
from facewire_sensor.pipeline import Pipeline, Visit
from facewire_sensor.plan.processing_config import ProcessingConfig
from facewire_sensor.statistics import CameraStatistics
from facewire_sensor.storage.record import Record
from facewire_sensor.uplink.context import NodeContext

log = logging.getLogger(__name__)


class _Stages(NamedTuple):
    processing_config: ProcessingConfig
    encoder: FaceEncoder
    pipeline: Pipeline


class CameraWorker:
    """Used by one thread. Several workers can share a `NodeContext` and a `Hook`."""

    def __init__(
        self,
        node: NodeContext,
        setup: CameraSetup,
        source: FrameSource,
        hook: Hook,
        *,
        camera_index: int = 0,
        input_is_cropped: bool = False,
        is_labelled: bool = False,
    ) -> None:
        if is_labelled and not source.stills:
            raise ConfigError("--labelled needs a directory of stills, with one subdirectory for each person")
        self._node, self.source, self._hook, self._camera_index = node, source, hook, camera_index
        self._input_is_cropped, self._is_labelled = input_is_cropped, is_labelled
        self.statistics = CameraStatistics(source, camera_index, setup.name)
        self.setup = self._planned_setup = setup
        self._plan: Plan | None = None
        self._stages: _Stages | None = None
        self._frame_index = -1
        self._resume_position: tuple[str | None, int] = None, -1
        self.processed_frame_count = 0

    def resume_replay(self) -> None:
        """Continue an interrupted replay of the same files, so that nothing is logged twice."""
        self._resume_position = self._node.outbox.state.replay_positions.get(self._camera_index, (None, -1))
        fingerprint, index = self._resume_position
        if not self.setup.is_watching and fingerprint == self.source.fingerprint:
            log.info("resuming after frame %d of %s, where the last run stopped", index, self.source.name)
            # A video is processed again from its start, to rebuild the tracker's state.
            if self.source.stills:
                self.source.skip_to(index + 1)

    def clear_replay_position(self) -> None:
        self._node.outbox.clear_replay_position(self._camera_index)

    def step(self) -> None:
        """Process the next frame. It is skipped if the node has no encoder yet."""
        started_s = time.thread_time()
        frame = self.source.read()
        self.statistics.cpu_s["capture"] += time.thread_time() - started_s
        self.statistics.record_read(frame)
        if frame is None:
            self.flush()
            return
        self._frame_index = frame.index
        self._stages = self._configure_stages()
        if self._stages is not None:
            self._enqueue(self._stages, self._stages.pipeline.step(frame))
            self.processed_frame_count += 1

    def flush(self) -> None:
        """Queue the visits that are still in progress."""
        if self._stages is not None:
            # Visits that the end of a file completes count as one frame past its last.
            self._frame_index += self.source.ended or self.setup.is_watching
            self._enqueue(self._stages, self._stages.pipeline.flush())

    def _configure_stages(self) -> _Stages | None:
        node, processing_config = self._node, self._node.plans.processing_config
        if processing_config is None or (encoder := node.budget.select_encoder(processing_config.encoders)) is None:
            return None
        # A camera's settings need no download, so they apply before the rest of the plan does.
        previous_tracking = self._planned_setup.tracking
        if (plan := node.plans.state.desired or processing_config.plan) is not self._plan:
            self._plan, self._planned_setup = plan, self.setup.apply_plan(plan)
        setup = self._planned_setup
        has_same_tracking = setup.tracking is previous_tracking or setup.tracking == previous_tracking
        if self._stages and self._stages.processing_config.models is processing_config.models and has_same_tracking:
            pipeline = self._stages.pipeline
        else:
            self.flush()
            pipeline = Pipeline(processing_config.models, setup.tracking, faces=self._input_is_cropped)
            self.statistics.pipeline = self.source.scene_monitor = pipeline
        pipeline.want_features = encoder.codec is not None
        pipeline.region, pipeline.max_fps = setup.region, setup.max_fps
        return _Stages(processing_config, encoder, pipeline)

    def _enqueue(self, stages: _Stages, visits: list[Visit]) -> None:
        fingerprint, resume_after_index = self._resume_position
        if not visits or (self._frame_index <= resume_after_index and fingerprint == self.source.fingerprint):
            return
        started_s = time.thread_time()
        records = [self._process_visit(stages, visit) for visit in visits]
        node, store = self._node, self._node.thumbnails
        thumbnails = {
            index: (visit.captured_at_ns, encode_thumbnail(visit.crop))
            for index, visit in enumerate(visits)
            if store is not None and visit.crop is not None
        }
        self.statistics.cpu_s["encode"] += time.thread_time() - started_s
        position = (self.source.fingerprint, self._frame_index) if self.source.finite else None
        with store.lock if store else nullcontext():
            first_sequence = node.outbox.append(records, position)
            if store is not None:
                store.add(node.run_id, first_sequence, thumbnails, node.clock.now_ms())
        node.wakeup.notify()

    def _process_visit(self, stages: _Stages, visit: Visit) -> Record:
        """Encode `visit`. In local mode, also identify it and submit it to the hook."""
        node, encoder = self._node, stages.encoder
        payload = encoder.encode(visit.crop, visit.features, visit.other_crops)
        timestamp = node.clock.make_timestamp(visit.captured_at_ns)
        node.budget.record_sighting(encoder, len(payload))
        # Rounded down, so that a face under LOW_QUALITY stays under it. Local mode uses what the sink will receive.
        quality_percent = None if visit.quality is None else min(max(int(visit.quality * 100), 1), 100)
        quality = None if quality_percent is None else quality_percent / 100
        match, person = stages.processing_config.identify_face(encoder, payload, quality)
        if match and person and (gallery := stages.processing_config.local_gallery):
            now_ms = node.clock.now_ms() if node.clock.is_synchronised else None
            person = gallery.get_valid_name(match.candidate_id, now_ms)
        if encoder.mode is Mode.LOCAL and payload:
            captured_at = datetime.fromtimestamp(timestamp.estimated_ms / 1000, UTC).isoformat(timespec="milliseconds")
            score, low_quality = round(match.score, 4) if match else None, quality is not None and quality < LOW_QUALITY
            hook_input = HookInput(node.config.name, person, score, captured_at, quality, low_quality, self.setup.name)
            self._hook.submit(hook_input, block=self.source.finite)
        label = visit.label if self._is_labelled else None
        label = label and label.encode(errors="replace").decode()[:MAX_NAME_LENGTH]
        x1, y1, x2, y2 = (max(0, edge) for edge in visit.box)
        origin, box = (node.run_id, encoder.bundle_tag), (x1, y1, max(x1, x2), max(y1, y2))
        return Record(
            origin,
            encoder.mode,
            timestamp,
            visit.frame,
            box,
            payload,
            label,
            match,
            quality_percent,
            self._camera_index,
        )
