"""How cameras get their names, indexes and settings."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError

from facewire_common.errors import ConfigError
from facewire_common.protocol import messages as m
from facewire_common.protocol.wire import pack, unpack_down
from facewire_common.transport.zeromq.keys import generate_secret_key
from facewire_sensor.camera_setup import assign_camera_indexes, resolve_cameras
from facewire_sensor.config import load_config
from facewire_sink.nodes.settings import NodeSettings

TABLES = """
camera = {rotation = 180, fps = 5}
tracking = {min_face_px = 40, fuse_frames = 3}
[[cameras]]
name = "Gate"
source = 0
rotation = 0
region = [0, 0, 0.5, 1]
tracking = {min_face_px = 64}
[[cameras]]
name = "Yard"
source = "clips/yard.mp4"
"""


@pytest.fixture
def load(tmp_path):
    def load_tables(tables):
        key = generate_secret_key()
        header = f"name = 'n'\nsink = '127.0.0.1:1'\nsink_public_key = '{key}'\nsecret_key = '{key}'\n"
        (tmp_path / "node.toml").write_text(header + tables)
        return load_config(tmp_path / "node.toml")

    return load_tables


def test_a_camera_overrides_only_the_keys_that_it_sets(load, tmp_path):
    gate, yard = resolve_cameras(load(TABLES), [])
    assert (gate.source, yard.source) == ("0", str(tmp_path / "clips/yard.mp4"))
    assert (gate.capture.rotation, gate.capture.fps, yard.capture.rotation) == (0, 5, 180)
    assert (gate.tracking.min_face_px, gate.tracking.fuse_frames, yard.tracking.min_face_px) == (64, 3, 40)


@pytest.mark.parametrize(
    ("tables", "sources", "expected"),
    [
        ("", ["a", "a"], [("camera1", "a"), ("camera2", "a")]),
        (TABLES, ["Gate"], [("Gate", "0")]),
        (TABLES, ["b", "0"], [("camera3", "b"), ("Gate", "0")]),
        ("cameras = [{name = 'In'}, {name = 'Out'}]", ["a", "b", "c"], [("In", "a"), ("Out", "b"), ("camera3", "c")]),
    ],
)
def test_sources_select_or_complete_the_tables(load, tables, sources, expected):
    assert [(camera.name, camera.source) for camera in resolve_cameras(load(tables), sources)] == expected


@pytest.mark.parametrize(
    ("tables", "cause"),
    [
        ("cameras = [{name = 'A', source = 0}, {name = ' A', source = 1}]", "2 cameras are called 'A'"),
        ("cameras = [{name = 'A'}]", "'A' has no source"),
        ("cameras = [{name = '', source = 0}]", "cameras.0.name"),
        ("cameras = [{source = 0, region = [1, 0, 0, 1]}]", "X1 must be less"),
    ],
)
def test_an_invalid_table_is_refused(load, tables, cause):
    with pytest.raises(ConfigError, match=cause):
        resolve_cameras(load(tables), [])


@given(st.lists(st.tuples(st.lists(st.sampled_from("abcdef"), min_size=1, unique=True), st.booleans())))
def test_an_index_keeps_its_name_while_a_sighting_may_refer_to_it(runs):
    table = ()
    for names, has_backlog in runs:
        previous, table = table, assign_camera_indexes(table, names, has_backlog=has_backlog)
        assert all(table.count(name) == 1 for name in names)
        assert all(
            table[index] == name for index, name in enumerate(previous) if name in names or (name and has_backlog)
        )


def test_settings_from_the_sink_merge_and_reach_their_camera(load):
    settings = NodeSettings()
    for patch in (
        {"max_fps": 4, "tracking": {"fuse_frames": "5", "motion_gate": "false"}},
        {"cameras": {"Yard": {"region": (0, 0, 1, 0.5), "tracking": {"fuse_frames": 9, "max_turn": 1}}}},
        {"cameras": {"Yard": {"tracking": {"max_turn": None}}, "Gate": None}},
    ):
        settings = settings.merge(NodeSettings(**patch))
    plan = m.Plan(None, 30, (bytes(32),), None, settings.max_fps, None, None, 0, cameras=settings.build_camera_plans())
    gate, yard = (camera.apply_plan(unpack_down(pack(plan))) for camera in resolve_cameras(load(TABLES), []))
    assert (gate.region, gate.max_fps, gate.tracking.fuse_frames) == ((0, 0, 0.5, 1), 4, 5)
    assert (yard.region, yard.tracking.fuse_frames, yard.tracking.max_turn) == ((0, 0, 1, 0.5), 9, 0.35)
    assert not yard.tracking.motion_gate and gate.tracking.min_face_px == 64


@pytest.mark.parametrize(("tracking", "cause"), [({"size": 1}, "not a tracking setting"), ({"min_face_px": 3}, "16")])
def test_the_sink_refuses_invalid_tracking_settings(tracking, cause):
    with pytest.raises(ValidationError, match=cause):
        NodeSettings(cameras={"Gate": {"tracking": tracking}})
