"""Users' text stays text in the files that the playbook writes."""

import runpy
import tomllib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.deploy.wheels import BASE_ROLE, build_constraints

FILTERS = runpy.run_path(BASE_ROLE / "filter_plugins/facewire_text.py")["FilterModule"]().filters()
plain = st.text() | st.booleans() | st.integers(-(2**62), 2**62) | st.floats(allow_nan=False, allow_infinity=False)
values = st.recursive(plain, lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner), max_leaves=8)


@given(st.dictionaries(st.text(), values))
def test_any_settings_survive_toml(table):
    table["key"] = '{{%#"\\$\x7f\n😀'
    assert tomllib.loads(FILTERS["facewire_toml"](table)) == table


def test_a_setting_with_no_value_is_explained():
    with pytest.raises(ValueError, match="leave the setting out"):
        FILTERS["facewire_toml"]({"camera": {"fps": None}})


def test_a_camera_password_is_escaped_for_systemd():
    written = FILTERS["facewire_environment"]({"SOURCE": r"""rtsp://a:%40$x"'`\@cam""", "INDEX": 0})
    assert written.splitlines() == [r'''SOURCE="rtsp://a:%40\$x\"'\`\\@cam"''', 'INDEX="0"']


def test_constraints_change_only_what_the_systems_numpy_requires():
    lock, bookworm, trixie = (set(build_constraints(numpy).splitlines()) for numpy in (None, "1.24.2", "2.2.4"))
    assert bookworm - lock == {"numpy==1.24.2", "onnx==1.18.0", "opencv-python-headless==4.11.0.86"}
    assert trixie - lock == {"numpy==2.2.4"}
    assert {pin.split("==")[0] for pin in lock - bookworm} == {"numpy", "onnx", "opencv-python-headless"}
