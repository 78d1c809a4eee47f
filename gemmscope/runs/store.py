"""Run files: reading, writing, and those that ship with gemmscope."""

import codecs
import functools
import os
import shutil
import uuid
from pathlib import Path

from pydantic import BaseModel
from pydantic_core import from_json

from gemmscope.catalog import QUESTIONS
from gemmscope.core.base import Refusal, explain
from gemmscope.core.paths import RECORDED_DIR
from gemmscope.core.run import FORMAT, Run
from gemmscope.core.version import __version__

MOST_BYTES = 200 * 2**20
# Parsing takes memory by the value, not by the byte. The longest trace and the longest list of shapes stay below these.
_MOST_PARTS = {
    "values": (b",", 21_000_000),
    "lists": (b"[", 2_000_000),
    "objects": (b"{", 500_000),
    "keys": (b":", 2_000_000),
}


class _Header(BaseModel):
    format: int
    experiment: str


def loads(content: bytes, *, outline: bool = False) -> Run:
    """Raises Refusal, with the cause, for anything but a run that this version can show.

    An outline, which is for a list, has had its results cut out, and so has any run inside it.
    """
    if len(content) > MOST_BYTES:
        raise Refusal(f"it is larger than {MOST_BYTES // 2**20} MB, which is the limit")
    for parts, (mark, most) in _MOST_PARTS.items():
        if content.count(mark) > most:
            raise Refusal(f"it is damaged or not a run file (it has over {most:,} {parts}, which is the limit)")
    try:
        # Parsed first: an error in validating JSON holds a copy of its input, and one in validating objects does not.
        document = from_json(content.removeprefix(codecs.BOM_UTF8))
        if not isinstance(document, dict):
            raise ValueError("it holds no JSON object")
        header = _Header.model_validate(document)
        if header.format > FORMAT:
            raise Refusal(
                f"a newer gemmscope wrote it, in format {header.format}, and gemmscope {__version__} reads "
                f"formats 1 to {FORMAT}: upgrade gemmscope"
            )
        if header.experiment not in QUESTIONS:
            raise Refusal(f"this gemmscope has no experiment {header.experiment!r:.40}")
        return QUESTIONS[header.experiment].run_type.model_validate(document, context={"outline": outline})
    except Refusal:
        raise
    except ValueError as error:
        raise Refusal(f"it is damaged or not a run file ({explain(error)})") from None


def load(path: Path) -> Run:
    try:
        with path.open("rb") as file:
            return loads(file.read(MOST_BYTES + 1))
    except (OSError, Refusal) as error:
        raise Refusal(f"cannot open {path.name}: {getattr(error, 'strerror', error)}") from None


def dumps(run: Run, *, whole: bool = False) -> bytes:
    """Safe to share, unless `whole` keeps all that an earlier release stored."""
    run = run if whole else run.safe()
    # A run in an older format gains no keys, so the gemmscope that wrote it still opens it.
    return run.model_dump_json(exclude_none=True, exclude_unset=run.format < FORMAT).encode()


def save(run: Run, path: Path) -> None:
    write(path, dumps(run))


def write(path: Path, content: bytes, *, private: bool = False) -> None:
    """A reader sees the old file or the new one, never a part, and a failure leaves the old one.

    Unless it is private, a new file follows the umask, and a replaced one keeps its mode.
    """
    # Renaming onto a link, a pipe or /dev/null would replace it with a file.
    if path.exists() and not path.is_file():
        path.write_bytes(content)
        return
    target = path.resolve()
    partial = target.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        replaces = target.exists() and not private
        partial.touch(0o600 if private or replaces else 0o666)
        with partial.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        if replaces:
            shutil.copymode(target, partial)
        partial.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    finally:
        partial.unlink(missing_ok=True)


@functools.cache
def recorded(experiment: str) -> dict[str, Run]:
    """The runs that ship with gemmscope, by file name, which starts with the experiment's."""
    return {path.stem: load(path) for path in sorted(RECORDED_DIR.glob(f"{experiment}-*.json"))}
