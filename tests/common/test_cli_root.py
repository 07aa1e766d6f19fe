"""Behaviour that the root of the `facewire` command gives to every subcommand."""

import io
import sys

import pytest
from typer.main import get_command
from typer.testing import CliRunner

from facewire_common.cli.main import _build_app, main


def list_options(command, path=()):
    for option in command.params:
        if option.param_type_name == "option" and not (option.multiple or option.is_flag or option.count):
            yield path, option
    for name, child in getattr(command, "commands", {}).items():
        yield from list_options(child, (*path, name))


def test_no_repeated_option_replaces_an_earlier_one(capsys):
    root = get_command(_build_app(""))
    options = list(list_options(root))
    assert len(options) > 100
    for path, option in options:
        values = ["1"] * option.nargs
        with pytest.raises(SystemExit) as exit_info:
            root.main([*path, option.opts[0], *values, option.opts[-1], *values], prog_name="facewire")
        assert exit_info.value.code == 2
        assert f"{option.opts[-1]} was given 2 times" in capsys.readouterr().err, path


def test_a_value_that_looks_like_an_option_is_not_a_repetition(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert CliRunner().invoke(_build_app("keygen"), ["keygen", "--out", "--out", "--keep", "--keep"]).exit_code == 0
    assert (tmp_path / "--out").is_file()


def test_text_that_the_terminal_cannot_encode_is_escaped(monkeypatch):
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(io.BytesIO(), "ascii"))
    monkeypatch.setattr(sys, "argv", ["facewire"])
    monkeypatch.setattr("gc.set_threshold", lambda _: None)
    monkeypatch.setattr("facewire_common.cli.main._build_app", lambda _: lambda prog_name: print("Zoë", flush=True))
    main()
    assert sys.stdout.buffer.getvalue() == b"Zo\\xeb\n"
