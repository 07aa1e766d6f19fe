"""The demo's steps, which are the README's commands."""

import signal
import tempfile
import time
from contextlib import suppress
from pathlib import Path

from facewire_common.cli.output import print_json, print_stderr, print_table
from facewire_common.errors import ConfigError
from facewire_common.vision.image_io.discovery import list_images
from facewire_common.vision.registry import resolve_models
from facewire_lab.demo.photos import split, write_orl
from facewire_lab.testing.harness import ProcessHarness
from facewire_sink.cli.base import percent

_MODES = ("atc", "cta")
_SUGGESTIONS = (
    "Things to try there:",
    "  Live       Open the newest sighting, and fetch its picture from the node.",
    "  People     Open somebody, remove one of their photos, or erase them.",
)
_SEARCH_SUGGESTIONS = (
    "  Strangers  Name a repeat visitor.",
    "  Search     Find somebody's visits, from a sighting's page or from a photo such as {photo}",
)


def _select_console_models() -> str:
    """Search and stranger numbers need a learned embedding, which has to be downloaded."""
    try:
        resolve_models("opencv")
    except ConfigError:
        print_stderr("Cannot download the opencv models. Using builtin, which has no search and no stranger numbers.")
        return "builtin"
    return "opencv"


def run_demo(photos: Path | None, models: str | None, *, faces: bool, keep: bool, as_json: bool) -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    models = models or (_select_console_models() if keep else "builtin")
    spec = resolve_models(models)[0]
    crops = ["--faces"] if faces or not spec.has_detector else []
    with tempfile.TemporaryDirectory(prefix="facewire-demo-") as scratch, ProcessHarness(Path(scratch)) as harness:
        gallery, probes = harness.directory / "gallery", harness.directory / "probes"
        strangers = []
        if photos is None:
            print_stderr("Using the ORL faces (credit: AT&T Laboratories Cambridge).")
            strangers = write_orl(photos := harness.directory / "orl", crops=bool(crops))
        split(photos, gallery, probes, strangers)
        print_stderr("Starting a sink. The first run compiles the kernels.")
        harness.start_sink("--models", models)
        for line in harness.run("enroll", gallery, *crops).stdout.splitlines():
            print_stderr(line)
        if harness.call("GET", "/codec")["method"] is None:
            print_stderr("Fitting the codec.")
            harness.run("codec", "fit")
        print_stderr("Replaying the other photos through two sensors.")
        for mode in _MODES:
            harness.run("node", "add", mode, "--mode", mode, "--out", harness.config(mode), "--thumbnails")
        for mode, sensor in [(mode, harness.start_sensor(mode, probes, "--labelled", *crops)) for mode in _MODES]:
            harness.finish(mode, sensor)
        _print_report(harness, sum(len(list((probes / name).iterdir())) for name in strangers), as_json)
        if keep:
            _serve_console(harness, probes, strangers, crops, has_search=spec.profile.unit_length)


def _serve_console(
    harness: ProcessHarness, probes: Path, strangers: list[str], crop_options: list[str], *, has_search: bool
) -> None:
    """Keep the ATC sensor connected, so that it can send its thumbnails, and print a login link."""
    visitor_directory = harness.directory / "visitor"
    visitor_directory.mkdir()
    photo = list_images(probes / strangers[0] if strangers else probes)[0].resolve()
    (visitor_directory / photo.name).symlink_to(photo)
    sensor = harness.start_sensor("atc", visitor_directory, "--stay", *crop_options)
    while (
        sensor.poll() is None and harness.call("GET", "/nodes", params={"name": "atc"})["items"][0]["state"] != "online"
    ):
        time.sleep(0.1)
    login_code = harness.call("POST", "/login-codes", json={"role": "admin"})["code"]
    lines = [
        "",
        "The console is up until you press Ctrl-C. This link logs in one browser:",
        f"  {harness.url}/#login={login_code}",
        *_SUGGESTIONS,
        *(line.format(photo=photo) for line in _SEARCH_SUGGESTIONS if has_search),
        "For another link, or any other command, in another terminal:",
        f"  export FACEWIRE_URL={harness.url} FACEWIRE_TOKEN={harness.token}",
        "  facewire console",
    ]
    for line in lines:
        print_stderr(line)
    with suppress(KeyboardInterrupt):
        harness.sink.wait()


def _print_report(harness: ProcessHarness, stranger_photos: int, as_json: bool) -> None:
    groups = harness.call("GET", "/stats")["by_mode"]
    if as_json:
        for group in groups:
            print_json(group)
    elif not groups:
        print("The sensors found no faces. If your photos are face crops, give --faces.")
    else:
        rows = {
            "faces": [group["faces"] for group in groups],
            "bits per face": [f"{group['bits_per_face']:,.0f}" for group in groups],
            "accuracy of the best match": [percent(group["candidate_accuracy"]) for group in groups],
            "accuracy after the stranger test": [percent(group["person_accuracy"]) for group in groups],
        }
        if stranger_photos:
            rows["strangers named"] = [f"{group['strangers_named']} of {stranger_photos}" for group in groups]
        header = {"atc": "ATC (features)", "cta": "CTA (JPEG)"}
        print_table(
            ["", *(header[group["mode"]] for group in groups)], [[name, *cells] for name, cells in rows.items()]
        )
    print(end="", flush=True)
