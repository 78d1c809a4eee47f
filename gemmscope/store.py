"""Run files: reading, writing, and those that ship with gemmscope."""

import functools
import os
import uuid
from pathlib import Path

from pydantic import BaseModel, ValidationError

from gemmscope.catalog import QUESTIONS
from gemmscope.model.base import Refusal, explain
from gemmscope.model.run import FORMAT, Run
from gemmscope.paths import RECORDED_DIR

_MOST_BYTES = 200 * 2**20


class _Header(BaseModel):
    format: int
    experiment: str


def loads(content: bytes) -> Run:
    """Raises Refusal, with the cause, for anything but a run that this version can show."""
    if len(content) > _MOST_BYTES:
        raise Refusal(f"it is larger than {_MOST_BYTES // 2**20} MB, which is the limit")
    try:
        text = content.decode("utf-8-sig")
        header = _Header.model_validate_json(text)
        if header.format > FORMAT:
            raise Refusal(f"it has format {header.format}, and this gemmscope reads up to {FORMAT}: upgrade it")
        if header.experiment not in QUESTIONS:
            raise Refusal(f"this gemmscope has no experiment {header.experiment!r:.40}")
        return QUESTIONS[header.experiment].run_type.model_validate_json(text)
    except (UnicodeDecodeError, ValidationError) as error:
        raise Refusal(f"it is damaged or not a run file ({explain(error)})") from None


def load(path: Path) -> Run:
    try:
        with path.open("rb") as file:
            return loads(file.read(_MOST_BYTES + 1))
    except (OSError, Refusal) as error:
        raise Refusal(f"cannot open {path.name}: {getattr(error, 'strerror', error)}") from None


def dumps(run: Run) -> bytes:
    return run.model_dump_json(exclude_none=True).encode()


def save(run: Run, path: Path) -> None:
    """A reader sees the old file or the new one, never a part."""
    # Renaming onto a link, a pipe or /dev/null would replace it with a file.
    if path.exists() and not path.is_file():
        path.write_bytes(dumps(run))
        return
    path = path.resolve()
    partial = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        with partial.open("wb") as file:
            file.write(dumps(run))
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


@functools.cache
def recorded(experiment: str) -> dict[str, Run]:
    """The runs that ship with gemmscope, by file name, which starts with the experiment's."""
    return {path.stem: load(path) for path in sorted(RECORDED_DIR.glob(f"{experiment}-*.json"))}
