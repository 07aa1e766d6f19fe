"""The commands that run on a node."""

from __future__ import annotations

import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from facewire_common.cli.output import JsonFlag, print_json, print_stderr, sanitise_text
from facewire_common.errors import ConfigError

if TYPE_CHECKING:
    from facewire_sensor.config import SensorConfig

app = typer.Typer()
Sources = Annotated[
    list[str] | None,
    typer.Option(
        "--source",
        metavar="SRC",
        help="picamera, a USB index, a URL, a video, a directory, or the name of a camera in the config. "
        "Repeat it for several cameras.",
        show_default="the config's [[cameras]], or $FACEWIRE_SOURCE",
    ),
]
ConfigFile = Annotated[Path, typer.Option("--config", metavar="FILE", help="From `facewire node add`.")]
SinkAddress = Annotated[
    str | None,
    typer.Option(
        metavar="ADDRESS", help="Instead of the config's: HOST:PORT, udp://HOST:PORT or lorawan:///dev/ttyUSB0."
    ),
]
StateDirectory = Annotated[
    Path | None,
    typer.Option(metavar="DIR", help="For the outbox and bundles.", show_default="under ~/.local/state/facewire"),
]


def _get_state_directory(state_directory: Path | None, config: SensorConfig) -> Path:
    import hashlib

    from platformdirs import user_state_path

    node_hash = hashlib.sha256(f"{config.sink_public_key} {config.name}".encode()).hexdigest()[:16]
    return state_directory or user_state_path("facewire") / "nodes" / node_hash


def _get_sources(sources: list[str] | None, config: SensorConfig) -> list[str]:
    # Typer's `envvar` would split a path at its spaces.
    has_own_sources = config.cameras and all(camera.source for camera in config.cameras)
    default = None if has_own_sources else os.environ.get("FACEWIRE_SOURCE")
    return sources or ([default] if default else [])


@app.command()
def sensor(
    config_file: ConfigFile,
    sources: Sources = None,
    mode: Annotated[str | None, typer.Option(help="atc, cta or local, unless the sink sets one.")] = None,
    faces: Annotated[bool, typer.Option("--faces", help="The images are already face crops.")] = False,
    labelled: Annotated[
        bool, typer.Option("--labelled", help="Log each still's subdirectory as the true name of its subject.")
    ] = False,
    state: StateDirectory = None,
    sink: SinkAddress = None,
    models: Annotated[str | None, typer.Option(help="A local copy of the site's models, to save the download.")] = None,
    awake: Annotated[
        float | None, typer.Option(metavar="SECONDS", min=0.1, help="Watch for this long, send, and exit.")
    ] = None,
    give_up: Annotated[
        float | None,
        typer.Option(metavar="SECONDS", min=0.1, help="How long a run that should end waits for an absent sink."),
    ] = None,
    stay: Annotated[
        bool, typer.Option("--stay", help="At the end of a file or directory, stay up, and never play it again.")
    ] = False,
    watch: Annotated[
        bool, typer.Option("--watch", help="Stay up, and play each new file in a source directory once.")
    ] = False,
    preview: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Save one annotated frame of each camera, and exit.")
    ] = None,
) -> None:
    """Run a camera node."""
    from facewire_common.runtime.daemon import start_daemon, stop_on_signals

    start_daemon("facewire_sensor")
    from facewire_sensor.memory import initialise_jit

    initialise_jit()
    from facewire_sensor.camera_setup import resolve_cameras
    from facewire_sensor.config import load_config
    from facewire_sensor.daemon import Options, run_sensor

    if stay and awake:
        raise ConfigError("--awake ends the run and --stay prevents that; give one of them")
    config = load_config(config_file, mode=mode, sink=sink, models=models)
    sources, state_directory = _get_sources(sources, config), _get_state_directory(state, config)
    if preview is not None:
        from facewire_sensor.preview_command import save_previews

        for path in save_previews(config, sources, state_directory, preview):
            print(sanitise_text(f"Wrote {path}."))
    elif cameras := resolve_cameras(config, sources, watch=watch):
        run_sensor(config, Options(cameras, state_directory, faces, labelled, awake, give_up, stay), stop_on_signals())
    else:
        raise ConfigError("there is no camera; give --source, or add [[cameras]] to the config")


@app.command()
def doctor(
    config_file: ConfigFile,
    sources: Sources = None,
    state: StateDirectory = None,
    sink: SinkAddress = None,
    as_json: JsonFlag = False,
) -> None:
    """Check a node's key, sink, disk, outbox and cameras."""
    from facewire_sensor.camera_setup import resolve_cameras
    from facewire_sensor.config import load_config
    from facewire_sensor.diagnostics import run_checks

    config, has_failed = load_config(config_file, sink=sink), False
    cameras = resolve_cameras(config, _get_sources(sources, config))
    for result in run_checks(config, cameras, _get_state_directory(state, config)):
        has_failed |= not result.ok
        if as_json:
            print_json(result._asdict())
        else:
            print(sanitise_text(f"{'ok     ' if result.ok else 'PROBLEM'}  {result.check}: {result.detail}"))
    if not cameras:
        print_stderr("Give --source to check the camera too.")
    if has_failed:
        raise typer.Exit(1)


@app.command()
def prepare(
    models: Annotated[str, typer.Option(help="The site's: builtin, opencv, or a directory with a models.toml.")],
) -> None:
    """Fetch the models and compile the kernels now, so that the first start need not."""
    from facewire_sensor.warmup import prepare

    prepare(models)
    print("Ready.")


@app.command()
def keygen(
    out: Annotated[Path, typer.Option(metavar="FILE")] = Path("node.key"),
    keep: Annotated[bool, typer.Option("--keep", help="If FILE exists, print its public key instead.")] = False,
) -> None:
    """Make a node's secret key, and print the public key for `facewire node add --public-key`."""
    from facewire_common.runtime.files import write_private
    from facewire_common.transport.zeromq.keys import check_key, derive_public_key, generate_secret_key
    from facewire_sensor.config import read_key

    if not out.exists():
        write_private(out, f"{generate_secret_key()}\n".encode())
    elif not keep:
        raise ConfigError(f"{out} exists, and may be a node's only key; choose another --out, or delete it")
    try:
        print(derive_public_key(check_key(read_key(out))))
    except ValueError:
        raise ConfigError(f"{out} holds no key; delete it to make a new one") from None
