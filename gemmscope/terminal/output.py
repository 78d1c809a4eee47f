"""Where a command's output goes: the checks of the file that it names, a closed pipe, and warnings."""

import contextlib
import os
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

from gemmscope.core.base import Refusal
from gemmscope.core.wording import printable


def require_writable(output: Path | None) -> None:
    """Before measuring, not after."""
    if not output or (output.exists() and not output.is_file()):
        return
    folder = output.resolve().parent if output.is_symlink() else output.parent
    if not folder.is_dir():
        raise Refusal(f"there is no folder {folder} to write {output.name} to")
    if not os.access(folder, os.W_OK):
        raise Refusal(f"the folder {folder} cannot be written")


def spare_inputs(output: Path | None, *inputs: str) -> None:
    if output and output.resolve() in [Path(name).resolve() for name in inputs]:
        raise Refusal(f"writing to {output} would replace the run itself")


def refuse_a_picture(output: Path | None) -> None:
    if output and output.suffix.lower() in (".png", ".jpg", ".jpeg", ".svg", ".pdf"):
        raise Refusal("a report is HTML. For a picture, open the run in the dashboard and press Save image")


def warn_if_named_csv(output: Path, holds: str, remedy: str = "give --csv") -> None:
    if output.suffix.lower() == ".csv":
        warn([f"{output} holds {holds}, whatever its name. For a table, {remedy}"])


@contextlib.contextmanager
def tolerating_a_closed_pipe() -> Iterator[None]:
    try:
        yield
        sys.stdout.flush()
    except BrokenPipeError:
        # Python flushes once more as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def warn(sentences: Iterable[str]) -> None:
    """Each is without its full stop."""
    for sentence in sentences:
        print(f"Warning: {printable(sentence)}.", file=sys.stderr)
