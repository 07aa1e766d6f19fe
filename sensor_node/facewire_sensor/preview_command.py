"""`sensor --preview`: saves one annotated frame of each camera, whether or not the service is running."""

import re
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import quote

from PIL import Image

from facewire_common.datatypes import Frame
from facewire_common.errors import CameraError, ConfigError, ConflictError
from facewire_common.protocol.messages import NodePhase
from facewire_common.runtime.files import open_private_file
from facewire_sensor.camera_setup import CameraSetup, resolve_cameras
from facewire_sensor.capture import probe
from facewire_sensor.config import SensorConfig
from facewire_sensor.daemon import BLOB_DIRECTORY, is_uplink_idle, open_node, start_uplink
from facewire_sensor.plan.manager import PlanManager
from facewire_sensor.preview import draw_preview
from facewire_sensor.preview_socket import Previews, request_previews
from facewire_sensor.uplink.manager import ConnectPolicy


def _fetch_plan(config: SensorConfig, state_directory: Path) -> PlanManager:
    """Connect with a start count of 0, by which the sink knows to leave the node's health unchanged."""
    with ExitStack() as stack:
        try:
            node = stack.enter_context(open_node(config, state_directory))
        except ConflictError:
            # Links to the running sensor's blobs save downloading them again.
            directory = Path(stack.enter_context(TemporaryDirectory()))
            node = stack.enter_context(open_node(config, directory))
            for blob in (state_directory / BLOB_DIRECTORY).absolute().glob("[0-9a-f]" * 64):
                (directory / BLOB_DIRECTORY / blob.name).symlink_to(blob)
        uplink = start_uplink(node, [], ConnectPolicy.INTERACTIVE)
        while not (uplink.snapshot.error or is_uplink_idle(node, uplink.snapshot.state)):
            time.sleep(0.05)
        uplink.stop(NodePhase.STOPPED)
    return node.plans


def _capture_previews(config: SensorConfig, cameras: Sequence[CameraSetup], state_directory: Path) -> Previews:
    previews: Previews = {}
    frames: list[tuple[CameraSetup, Frame]] = []
    for camera in cameras:
        try:
            frames.append((camera, probe(camera.source, camera.capture)))
        except CameraError as error:
            previews[camera.name] = error
    if frames:
        plans = _fetch_plan(config, state_directory)
        models = plans.processing_config.models if plans.processing_config else None
        for camera, frame in frames:
            setup = camera.apply_plan(plans.state.desired)
            previews[camera.name] = draw_preview(frame, models, setup.tracking, setup.region)
    return previews


def build_preview_path(target: Path, camera_name: str) -> Path:
    """Append `camera_name` to the stem of `target`, percent-encoding path separators and other punctuation."""
    encoded_name = re.sub(r"[^\w -]", lambda match: quote(match[0], safe=""), camera_name)
    return target.with_stem(f"{target.stem}-{encoded_name}")


def save_previews(config: SensorConfig, sources: Sequence[str], state_directory: Path, target: Path) -> Iterator[Path]:
    """Yield each file written: `target`, with the camera's name added if there are several. Raises CameraError last."""
    image_format = Image.registered_extensions().get(target.suffix.lower())
    if image_format not in ("JPEG", "PNG"):
        raise ConfigError(f"cannot save a preview as {target.name}; end the name with .jpg or .png")
    previews = request_previews(config, sources)
    if len(previews) < max(1, len(sources)):
        if not (cameras := resolve_cameras(config, sources)):
            raise ConfigError("no running sensor answers this user; give --source, or add [[cameras]] to the config")
        previews = _capture_previews(config, cameras, state_directory)
    errors = []
    for name, preview in previews.items():
        if isinstance(preview, CameraError):
            errors.append(f"{name}: {preview}" if len(previews) > 1 else str(preview))
            continue
        path = build_preview_path(target, name) if len(previews) > 1 else target
        with open_private_file(path) as file:
            Image.fromarray(preview[..., ::-1]).save(file, image_format)
        yield path
    if errors:
        raise CameraError("; ".join(errors))
