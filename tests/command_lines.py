"""Checking a command line without running it."""

import re

import typer

from gemmscope.cli import _app
from gemmscope.core.stream import StreamSpec
from gemmscope.questions.sweep.spec import parse_series


def parse(arguments, monkeypatch):
    """Raises where a command, a flag or the notation is wrong. The user's own files need not exist."""
    monkeypatch.setattr("gemmscope.core.user_file.use", lambda file: None)
    monkeypatch.setenv("GEMMSCOPE_LOAD", "mine.py")
    group = typer.main.get_command(_app(arguments))
    if not arguments or arguments[0].startswith("-"):
        group.make_context("gemmscope", arguments)
    elif arguments[1:]:
        group.commands[arguments[0]].make_context(arguments[0], arguments[1:])
        for notation in (word for word in arguments if re.match(r"\w+:\w", word)):
            (parse_series if arguments[0] == "sweep" else StreamSpec.parse)(notation)
    else:
        assert arguments[0] in group.commands
