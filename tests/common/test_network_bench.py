import pytest

from facewire_common.errors import ConfigError
from facewire_common.vision.network import Norm, get_network_description
from facewire_lab.bench import extractor
from facewire_lab.bench.onnx_graph import build_onnx
from tests.common.test_network_oracle import NAMES


@pytest.mark.parametrize("name", NAMES)
def test_built_graph_gives_the_networks_outputs(name):
    ours, theirs = extractor.measure_engines(None, name, repeats=1)
    assert ours.keys() == theirs.keys()
    assert (ours["engine"], theirs["speed_up"]) == ("Facewire", 1)
    assert ours["difference_percent"] < 0.2


def test_reference_graph_gives_the_networks_outputs(shared):
    assert (
        extractor.measure_engines(shared / "reference" / "fg11-ht-l2-opt.onnx", repeats=1)[0]["difference_percent"]
        < 0.2
    )


@pytest.mark.parametrize(
    ("model", "reason"),
    [
        (b"not a graph", "cannot run"),
        (build_onnx(get_network_description("fg11-ht-l3-1")), "cannot run"),
        (build_onnx(get_network_description("fg11-ht-l2-s1")), "cannot run"),
        (
            build_onnx(
                get_network_description("fg11-ht-l2-opt").model_copy(update={"norm": Norm(size=9, stretch=0.01)})
            ),
            "differ",
        ),
    ],
    ids=["junk", "other input", "other output", "other numbers"],
)
def test_file_of_another_network_is_refused(tmp_path, model, reason):
    (tmp_path / "other.onnx").write_bytes(model)
    with pytest.raises(ConfigError, match=f"{reason}.*give an ONNX graph of fg11-ht-l2-opt"):
        extractor.measure_engines(tmp_path / "other.onnx", repeats=1)


def test_layers_and_operations_each_add_up_to_the_total():
    *rows, total = extractor.measure_layers(repeats=3)
    assert [row["operation"] for row in rows] == ["all", "norm"] + ["all", "filter", "pool", "norm"] * 2
    for is_layer in (True, False):
        percent = sum(row["percent"] for row in rows if (row["operation"] == "all") == is_layer)
        assert percent == pytest.approx(total["percent"], abs=0.5)
