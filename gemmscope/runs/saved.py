"""The runs that the user keeps: a file each in the data folder. A run's id is its file's stem."""

import contextlib
import functools
import hashlib
import mmap
import os
import re
import sys
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from gemmscope import catalog
from gemmscope.core import paths
from gemmscope.core.base import Refusal
from gemmscope.core.paths import RECORDED_DIR
from gemmscope.core.run import Run
from gemmscope.runs import store

LONGEST_NAME = 200
# Samples come last in a file, so a list need not read them.
_RESULTS, _AFTER_A_TRACE = b',"results":[', b'},"shapes":[]'
_TAIL_BYTES = 2**11
# A question's own lists of samples may follow.
_ENDING = re.compile(rb'(,"user_file":"([^"\\]|\\.)*")?,"complete":(true|false)(?=(,"\w+":\[.*\])?\}\Z)')
# The benchmark's spec lists hundreds of GEMMs, which its title and command do not name.
_LATER_CASES = re.compile(rb'("cases":\[\{[^}]*\})[^\]]*')
# Plain copies of a file are parsed once.
_ids_by_digest: dict[bytes, str] = {}


class Entry(NamedTuple):
    id: str
    name: str = ""
    created: datetime | None = None
    experiment: str = ""
    card: str = ""
    command: str = ""
    problem: str = ""
    """Why the file cannot be opened."""
    title: str = ""


def folder() -> Path:
    """Whatever looks there first makes the runs of an earlier version private."""
    paths.protect_data()
    return paths.user_data_dir() / paths.RUNS_FOLDER


def id_of(run: Run) -> str:
    """The same on every machine and under every name, so a run is saved once and its link survives a renaming."""
    digest = hashlib.sha256(run.model_dump_json(exclude={"name", "format"}, exclude_defaults=True).encode()).hexdigest()
    return f"{run.experiment}-{run.created:%Y%m%d-%H%M%S}-{digest[:8]}"


def keep(run: Run) -> str:
    """Returns the run's id. A run that is saved already keeps its name, unless this copy has one."""
    run_id = id_of(run)
    if run.name or not has(run_id) or _describe(folder() / f"{run_id}.json").problem:
        _write(run, run_id)
    return run_id


def keep_and_tell(run: Run) -> None:
    """Save a run that has results and say so on standard error. Where either fails, the caller still succeeds."""
    if told := keep_and_describe(run):
        with contextlib.suppress(OSError):
            print(told, file=sys.stderr)


def keep_and_describe(run: Run) -> str:
    """The same, but returns what to tell the user."""
    try:
        return f"Saved{'' if run.complete else ' the unfinished run'} as {keep(run)}." if run.results else ""
    except Refusal as error:
        return f"Warning: {error}."


def has(run_id: str) -> bool:
    return _find(run_id, folder()) is not None


def load(run_id: str) -> Run:
    """A saved run, or one that ships with gemmscope."""
    path = _find(run_id, folder()) or _find(run_id, RECORDED_DIR)
    if path is None:
        raise Refusal(f"there is no run {run_id!r:.80} in {folder()}: it was deleted, or saved on another machine")
    return _load(path, _stamp(path))


def content_id(run_id: str) -> str:
    """The same for two files of one run, whatever they are called."""
    path = _find(run_id, folder()) or _find(run_id, RECORDED_DIR)
    return _content_id(path, _stamp(path)) if path else run_id


def find(name: str | os.PathLike[str]) -> Run:
    """A run file or a profiler trace, or else the saved or recorded run with this id."""
    path, text = Path(paths.expanded(name)), os.fspath(name)
    # A file that was copied into the data folder may give an id a dot.
    is_id = not path.exists() and (has(text) or (path.name == text and not path.suffix))
    if is_id:
        return load(text)
    try:
        with path.open("rb") as file:
            return catalog.read_run(file, path.name)
    except (OSError, Refusal) as error:
        raise Refusal(f"cannot open {path.name}: {getattr(error, 'strerror', error)}") from None


def rename(run_id: str, name: str) -> None:
    name = " ".join(name.split())
    if len(name) > LONGEST_NAME:
        raise Refusal(f"a name has at most {LONGEST_NAME} characters")
    _write(load(run_id).model_copy(update={"name": name}), run_id)


def delete(run_id: str) -> None:
    try:
        if path := _find(run_id, folder()):
            path.unlink(missing_ok=True)
    except OSError as error:
        raise Refusal(f"cannot delete from {folder()}: {error.strerror}") from None


def entries(where: Path | None = None) -> list[Entry]:
    """Newest first, then the files that cannot be opened."""
    try:
        files = [path for path in (where or folder()).iterdir() if path.suffix == ".json"]
    except FileNotFoundError:
        return []
    except OSError as error:
        raise Refusal(f"cannot list {where or folder()}: {error.strerror}") from None
    never = datetime.min.replace(tzinfo=UTC)
    return sorted(map(_describe, files), key=lambda entry: (entry.created or never, entry.id), reverse=True)


def _find(run_id: str, where: Path) -> Path | None:
    # An id comes from a URL, so it must not lead out of the folder.
    if not re.fullmatch(r"[^/\\\0]+", run_id):
        return None
    path = where / f"{run_id}.json"
    return path if _stamp(path) else None


def _stamp(path: Path) -> tuple[int, ...]:
    """What changes when the file does; empty where there is none."""
    try:
        status = path.stat()
    except (OSError, ValueError):
        return ()
    return status.st_ino, status.st_mtime_ns, status.st_size


def _write(run: Run, run_id: str) -> None:
    try:
        paths.make_data_dir()
        folder().mkdir(0o700, exist_ok=True)
        store.write(folder() / f"{run_id}.json", store.dumps(run, whole=True), private=True)
    except OSError as error:
        remedy = "set GEMMSCOPE_DATA_DIR to a folder that you can write to"
        raise Refusal(f"cannot write the run to {folder()} ({error.strerror}): {remedy}") from None


@functools.lru_cache(maxsize=4)
def _load(path: Path, stamp: tuple[int, ...]) -> Run:
    return store.load(path)


@functools.lru_cache(maxsize=20_000)
def _content_id(path: Path, stamp: tuple[int, ...]) -> str:
    try:
        with path.open("rb") as file:
            digest = hashlib.file_digest(file, "sha256").digest()
        if digest not in _ids_by_digest:
            _ids_by_digest[digest] = id_of(store.load(path))
    except (OSError, Refusal):
        return path.stem
    return _ids_by_digest[digest]


def _describe(path: Path) -> Entry:
    return _entry(path, _stamp(path))


@functools.lru_cache(maxsize=20_000)
def _entry(path: Path, stamp: tuple[int, ...]) -> Entry:
    try:
        run = _without_samples(path) or store.load(path)
    except Refusal as error:
        return Entry(path.stem, problem=str(error))
    card = run.conditions.card.name
    return Entry(path.stem, run.name, run.created, run.experiment, card, run.command, title=catalog.title(run))


def _without_samples(path: Path) -> Run | None:
    """None unless the file is laid out as gemmscope writes them; reading all of it then says what is wrong."""
    try:
        with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
            results = content.find(_RESULTS)
            end = _ENDING.search(content[max(0, content.rfind(b',"complete":') - _TAIL_BYTES) :])
            if results < 0 or not end:
                return None
            outline = _LATER_CASES.sub(rb"\1", content[:results])
            if b',"traced":{' in outline:
                # Those were the results of the trace that advice holds. Its own follow the rest of its spec.
                rest = content.rfind(_AFTER_A_TRACE)
                outline += content[rest : content.find(_RESULTS, rest)]
        return store.loads(outline + end[0] + b"}", outline=True)
    except (OSError, ValueError):
        return None
