import ast
import re
import subprocess
import sys
from itertools import pairwise
from pathlib import Path

import httpx
import pytest
from hypothesis import given
from hypothesis import strategies as st

import facewire
from facewire import errors, models
from facewire.stream import parse_blocks
from facewire_lab.clientgen.modules import build_schema, render_modules


@pytest.fixture(scope="module")
def schema():
    return build_schema()


def test_generated_modules_are_current(schema):
    for file_name, source in render_modules(schema).items():
        committed = Path(facewire.__file__).with_name(file_name).read_text(encoding="utf-8")
        is_current = ast.dump(ast.parse(committed)) == ast.dump(ast.parse(source))
        assert is_current, f"{file_name} is out of date; run `python -m facewire_lab.clientgen`"


def test_every_operation_has_a_readable_id_and_a_client_method(schema):
    operation_ids = [each["operationId"] for path in schema["paths"].values() for each in path.values()]
    assert len(set(operation_ids)) == len(operation_ids) > 80
    for operation_id in operation_ids:
        assert re.fullmatch(r"[a-z]+(_[a-z]+){1,4}", operation_id)
        assert callable(getattr(facewire.Client, operation_id))


def test_every_model_builds():
    classes = [each for each in vars(models).values() if getattr(each, "__module__", None) == models.__name__]
    assert len(classes) > 50
    for each in classes:
        assert each.model_json_schema()["properties"]


def test_models_accept_fields_and_values_from_a_newer_sink():
    status = models.ThumbnailStatus.model_validate({"state": "archived", "detail": "", "archive_id": 7})
    assert (status.state, status.archive_id) == ("archived", 7)


@pytest.mark.parametrize(
    ("status", "body", "expected_class", "expected_code"),
    [
        (409, '{"detail": "x", "code": "person_exists"}', errors.PersonExistsError, "person_exists"),
        (404, '{"detail": "x", "code": "zone_not_found"}', errors.NotFoundError, "zone_not_found"),
        (502, "<html>", errors.ServerError, "internal_error"),
        (401, "[1]", errors.AuthenticationError, "unauthenticated"),
    ],
)
def test_error_class_follows_code_then_status(status, body, expected_class, expected_code):
    error = errors.build_error(httpx.Response(status, text=body, request=httpx.Request("GET", "http://127.0.0.1/")))
    assert (type(error), error.code) == (expected_class, expected_code)


@given(st.lists(st.integers(0, 80)))
def test_blocks_do_not_depend_on_chunk_boundaries(offsets):
    content = 'id: 1\n\n: ping\n\nevent: alert\ndata: "김\u2028: x"\nid: 1-2\n\nevent: sighting\nid: 2'.encode()
    bounds = [0, *sorted(offsets), len(content)]
    blocks = list(parse_blocks(content[start:end] for start, end in pairwise(bounds)))
    assert blocks == [{"id": "1"}, {}, {"event": "alert", "data": '"김\u2028: x"', "id": "1-2"}]


def test_commands_import_no_models():
    code = "import sys, facewire.stream, facewire_sink.cli.client; print({'pydantic', 'numpy'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
