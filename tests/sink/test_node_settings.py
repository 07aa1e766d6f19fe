import re
from contextlib import closing

import pytest
from pydantic import ValidationError
from typer.testing import CliRunner

from facewire_common.errors import ConfigError
from facewire_sink.cli.nodes import app
from facewire_sink.nodes.registry import NodeRegistry
from facewire_sink.nodes.settings import NodeSettings
from facewire_sink.store import nodes
from facewire_sink.store.database import Database


@pytest.mark.parametrize(
    ("text", "expected_bytes"),
    [("5MB/month", 5_000_000), (" 200 KB / Day", 200_000), ("1.5GiB/month", 3 << 29), ("20000B/day", 20_000)],
)
def test_a_budget_in_bytes_is_accepted(text, expected_bytes):
    assert NodeSettings(budget=text).parsed_budget.limit_bytes == expected_bytes


@pytest.mark.parametrize("unit", ["Mb", "mb", "kb", "Gb", "Mib", "b", "Mbit", "Mbits"])
def test_a_unit_that_can_mean_bits_is_refused(unit):
    with pytest.raises(ValidationError, match=r"can mean bits; write 80000\w*B/month for bytes, or 10000\w*B/month"):
        NodeSettings(budget=f"80000{unit}/month")


@pytest.mark.parametrize(("text", "expected_bytes"), [("5Mb/month", 5_000_000), ("20kib/DAY", 20_480)])
def test_a_stored_budget_keeps_its_meaning(tmp_path, text, expected_bytes):
    with closing(Database(tmp_path / "facewire.db")) as database:
        with database.write() as connection:
            nodes.update_node(connection, nodes.insert_node(connection, "gate", "key"), settings={"budget": text})
        assert NodeRegistry(database).find("gate").settings.parsed_budget.limit_bytes == expected_bytes


@pytest.mark.parametrize(
    "arguments",
    [
        *(f"set gate --region {value}" for value in ("0,0,640,480", "0,0,1", "a,b,c,d", "0;0;1;1", "1,0,0,1", "")),
        "set gate --region 0,0,nan,1",
        "set gate --region 0,0,1,1,1",
        "set gate --mode fast",
        "set gate --jpeg-quality 0",
        "set gate --step -1.5",
        "set gate --step nan",
        "set gate --max-fps 1000.5",
        "set gate --budget 5Mb/month",
        "set gate --budget 1kB/day",
        "set gate --reset-day 32",
        "set gate --wakes-every 15",
        "set gate --wakes-every 0s",
        "set gate --unset colour",
        "add gate --out unused.toml --mode fast",
        "add gate --out unused.toml --budget 5MB",
    ],
)
def test_a_bad_option_gets_one_sentence_with_its_name_and_value(arguments):
    *_, option, value = arguments = arguments.split(" ")
    error = CliRunner().invoke(app, ["node", *arguments]).exception
    assert isinstance(error, ConfigError)
    assert str(error).startswith(f"{option} {value!r} is not valid: ")
    assert not re.search("Input should|Field required|Value error|\n", str(error))


def test_an_option_cannot_be_both_set_and_unset():
    error = CliRunner().invoke(app, ["node", "set", "gate", "--fps", "5", "--unset", "fps"]).exception
    assert "--max-fps is both set and" in str(error)
