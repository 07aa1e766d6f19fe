import hashlib
import subprocess
import sys

import numpy as np
import pytest
import tomli_w

from facewire_common.errors import ConfigError
from facewire_common.vision.extractors.onnx import Embedder
from facewire_common.vision.network import Description, Layer, Norm, Pool
from facewire_common.vision.registry import build_network_tables, load_models, resolve_models
from facewire_common.vision.spec import EmbedderSettings, ModelSpec
from tests.common.vision_samples import EMBEDDER_TABLE, channel_mean_embedder

DETECTOR_TABLE = '[detector]\nkind = "yunet"\nfile = "yunet.onnx"\n'


def write_directory(directory, text):
    (directory / "models.toml").write_text(text)
    (directory / "embedder.onnx").write_bytes(channel_mean_embedder())
    return str(directory)


@pytest.fixture
def with_yunet(shared, tmp_path):
    (tmp_path / "yunet.onnx").symlink_to(shared / "models/yunet.onnx")
    return tmp_path


def test_builtin_needs_no_files_and_survives_json():
    spec, blobs = resolve_models("builtin")
    assert (spec.name, spec.blobs, blobs, spec.has_detector) == ("builtin", (), {}, True)
    assert (spec.profile.dimensions, spec.profile.unit_length) == (14 * 14 * 128, False)
    assert ModelSpec.model_validate_json(spec.model_dump_json()) == spec


def test_resolving_builtin_loads_no_heavy_library():
    script = (
        "import sys, facewire_common.vision.photos, facewire_common.vision.registry as c; c.resolve_models('builtin');"
        "print([name for name in ('cv2', 'numba', 'onnxruntime', 'huggingface_hub') if name in sys.modules])"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "[]\n"


def test_onnx_runtime_is_told_not_to_phone_home_before_it_loads():
    script = (
        "import contextlib, os, sys; sys.modules['onnxruntime'] = None; os.environ.pop('ORT_DISABLE_TELEMETRY', None)\n"
        "from facewire_common.vision.onnx_session import open_session\n"
        "with contextlib.suppress(ImportError): open_session(b'')\n"
        "print(os.environ['ORT_DISABLE_TELEMETRY'])"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "1\n"


def test_a_network_has_one_id_under_any_name(tmp_path):
    directory = write_directory(tmp_path, '[extractor]\nkind = "network"\nname = "fg11-ht-l2-opt"')
    ids = [resolve_models(choice)[0].profile.extractor_id for choice in ("fg11-ht-l2-opt", directory, "fg11-ht-l2-s1")]
    assert ids[0] == ids[1] != ids[2]


def test_a_description_survives_toml_with_its_unset_limits(tmp_path):
    layer = Layer(filters=16, filter_size=3, floor=None, ceiling=None, pool=Pool(size=3), norm=Norm(size=3))
    description = Description(name="none", size=40, norm=Norm(size=3), layers=(layer,))
    spec, _ = resolve_models(write_directory(tmp_path, tomli_w.dumps(build_network_tables(description))))
    assert spec.extractor.description == description


@pytest.mark.parametrize(("channels", "expected"), [("rgb", [1, -1, -8]), ("bgr", [-1, -1, 0])])
def test_the_embedder_gets_the_input_that_its_settings_describe(channels, expected):
    settings = EmbedderSettings(
        kind="onnx", size=112, channels=channels, divide_by=100, mean=(1, 2, 2), std=(1, 1, 0.25)
    )
    vector = Embedder(channel_mean_embedder(), settings).run(np.full((112, 112, 3), (0, 100, 200), np.uint8))
    assert vector.ravel() == pytest.approx(expected, abs=1e-2)


def test_files_are_named_by_hash_and_the_table_is_optional(with_yunet):
    spec, blobs = resolve_models(write_directory(with_yunet, DETECTOR_TABLE + EMBEDDER_TABLE))
    assert [hashlib.sha256(blobs[name]).hexdigest() for name in spec.blobs] == list(blobs)
    assert (spec.profile.dimensions, spec.profile.impostor_cosine) == (3, ())
    assert ModelSpec.model_validate_json(spec.model_dump_json()) == spec


def test_the_id_follows_preprocessing_but_not_calibration(with_yunet):
    plain, calibrated, swapped = (
        load_models(write_directory(with_yunet, DETECTOR_TABLE + table)).profile
        for table in (
            EMBEDDER_TABLE,
            EMBEDDER_TABLE + "impostor_cosine = [[1e-3, 0.3], [1e-2, 0.2]]",
            EMBEDDER_TABLE.replace("rgb", "bgr"),
        )
    )
    assert plain.extractor_id == calibrated.extractor_id != swapped.extractor_id
    assert calibrated.impostor_cosine == ((1e-2, 0.2), (1e-3, 0.3))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (EMBEDDER_TABLE, r"needs a \[detector\]"),
        (EMBEDDER_TABLE.replace("112", "96"), r"takes .*\[1, 3, 112, 112\].*correct `size`"),
        (EMBEDDER_TABLE.replace("embedder.onnx", "gone.onnx"), "'gone.onnx': there is no such file"),
        (EMBEDDER_TABLE.replace("embedder.onnx", "models.toml"), "not an ONNX file"),
        (EMBEDDER_TABLE.replace("embedder.onnx", "pointer.onnx"), "Git LFS pointer"),
        (EMBEDDER_TABLE.replace("embedder.onnx", "wide.onnx"), "not one vector of 2 to 4096"),
        (EMBEDDER_TABLE.replace("channels", "colours"), "channels: Field required.*colours"),
        (EMBEDDER_TABLE.replace("255", "0"), "divide_by"),
        (EMBEDDER_TABLE + "impostor_cosine = [[1e-2, 0.4], [1e-3, 0.3]]", "lower rate must have a higher cosine"),
        (DETECTOR_TABLE.replace("yunet.onnx", "embedder.onnx") + EMBEDDER_TABLE, "detector.file.*not YuNet"),
        (DETECTOR_TABLE.replace("yunet.onnx", "models.toml") + EMBEDDER_TABLE, "not an ONNX file"),
        ('[extractor]\nkind = "network"', "either a name or"),
        ('[extractor]\nkind = "network"\nname = "l9"', "no network called 'l9'"),
        ("[extractor", "not valid TOML"),
    ],
    ids=lambda value: "" if "[extractor" in value else value,
)
def test_a_faulty_directory_is_refused_with_the_cause(tmp_path, text, message):
    (tmp_path / "pointer.onnx").write_text("version https://git-lfs.github.com/spec/v1\n")
    (tmp_path / "wide.onnx").write_bytes(channel_mean_embedder(copies=2000))
    with pytest.raises(ConfigError, match=f"models.toml.*{message}"):
        resolve_models(write_directory(tmp_path, text))


@pytest.mark.parametrize("choice", ["", "OpenCV", "/no/such/directory"])
def test_an_unknown_choice_lists_the_known_ones(choice):
    with pytest.raises(ConfigError, match="use builtin, opencv, or a directory"):
        resolve_models(choice)
