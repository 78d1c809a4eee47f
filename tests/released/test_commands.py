"""The commands in the user docs of 0.3.0, each with the CSV columns that it printed there, and all flags of 0.3.0."""

import shlex
from pathlib import Path

import pytest
import typer

from gemmscope.cli import _app
from tests import command_lines

NONE = "-"


def listed(name):
    return dict(line.split("\t") for line in Path(__file__).with_name(name).read_text().splitlines())


COLUMNS, FLAGS = listed("commands-0.3.0.tsv"), listed("flags-0.3.0.tsv")


def test_every_command_parses(monkeypatch):
    for command in COLUMNS:
        command_lines.parse(shlex.split(command), monkeypatch)


@pytest.mark.parametrize("command", [command for command, columns in COLUMNS.items() if columns != NONE])
def test_a_command_that_needs_no_file_gives_its_columns_first(command, cli, fake_gpu, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    status, table, said = cli(*shlex.split(command), "--csv")
    assert status == 0, said
    assert f"{table.splitlines()[0]},".startswith(f"{COLUMNS[command]},")


@pytest.mark.parametrize("name", FLAGS)
def test_a_command_has_its_flags(name):
    command = typer.main.get_command(_app([name, "--help"])).commands[name]
    assert set(FLAGS[name].split()) - {NONE} <= {flag for option in command.params for flag in option.opts}
