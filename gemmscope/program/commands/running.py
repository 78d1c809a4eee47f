"""What the commands that run the user's program share."""

import io
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer

from gemmscope.core.base import Refusal
from gemmscope.terminal.output import (
    require_writable,
)

Arguments = Annotated[list[str] | None, typer.Argument(help="The program's own arguments.")]
Module = Annotated[bool, typer.Option("-m", help="The name is a module's, as after `python -m`.")]
Skip = Annotated[
    float,
    typer.Option("--skip", min=0, max=10**6, metavar="SECONDS", help="Leave out this much of the program's start."),
]
Duration = Annotated[
    float,
    typer.Option(
        "--duration",
        min=0,
        max=10**6,
        metavar="SECONDS",
        help="End the program as Ctrl-C would after so much recording.",
    ),
]


def check_output(output: Path | None, words: Sequence[str]) -> None:
    """Before the program runs, which may take hours."""
    inputs = [words[0], *(word for word in words if word.endswith(".py"))]
    if output and any(output.resolve() == Path(word).resolve() for word in inputs):
        raise Refusal(f"writing to {output} would replace the input itself")
    if "{" not in str(output):
        require_writable(output)


def use_utf8() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
