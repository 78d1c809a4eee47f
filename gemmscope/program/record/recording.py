"""Reads the folder that the recorder wrote for one process. native/records.h defines its files."""

import dataclasses
import enum
import struct
from collections.abc import Iterator
from pathlib import Path

import numpy as np

FOLDERS = "process-*"


class Kind(enum.IntEnum):
    """Of a call."""

    LAUNCH, COPY, WAIT, GEMM, RANGE_START, RANGE_END, PAUSED, RESUMED, PROGRESS = range(9)


def _record(**fields: str) -> np.dtype:
    return np.dtype(list(fields.items()), align=True)


CALL = _record(start="i8", end="i8", text="u8", kind="u4", thread="u4", correlation="u4")
NODE = _record(id="u8", original="u8", time="i8", stack="u8", thread="u4")
KERNEL = _record(
    start="i8",
    end="i8",
    name="u8",
    graph_node="u8",
    device="u4",
    stream="u4",
    correlation="u4",
    registers="u4",
    grid="3i4",
    block="3i4",
    shared="i4",
)
COPY = _record(
    start="i8",
    end="i8",
    bytes="i8",
    device="u4",
    stream="u4",
    correlation="u4",
    direction="u1",
    is_memset="?",
    pageable="?",
)
_BLOB_HEADER = struct.Struct("QQ")


@dataclasses.dataclass(frozen=True)
class Recording:
    """Times are those of time.time_ns(), and threads are the system's ids."""

    folder: Path
    from_ns: int
    kernels: np.ndarray
    """Those that ran to their end."""
    untimed: int
    """The count of the others."""
    copies: np.ndarray
    calls: np.ndarray
    nodes: np.ndarray
    texts: dict[int, bytes]
    facts: dict[str, str]
    """The last value of each."""
    libraries: tuple[Path, ...]
    """Some of the files that the process had loaded, which tell its packages."""

    @property
    def pid(self) -> int:
        return int(self.folder.name.rpartition("-")[2])

    def flag(self, name: str) -> bool:
        return self.facts.get(name) == "1"

    def text(self, key: int) -> str:
        return self.texts.get(key, b"").decode(errors="replace")

    def calls_of(self, *kinds: Kind) -> np.ndarray:
        return self.calls[np.isin(self.calls["kind"], kinds)]

    def cubins(self) -> Iterator[bytes]:
        return (content for _, content in _blobs(self.folder / "cubins"))


def read_all(folder: Path, from_ns: int = 0) -> list[Recording]:
    return [read(process, from_ns) for process in sorted(folder.glob(FOLDERS))]


def read(folder: Path, from_ns: int = 0) -> Recording:
    """What ran from `from_ns` on. The graphs that were captured before that are still known."""
    # The process may still be writing, so what others name is read last.
    kernels, copies = _records(folder / "kernels", KERNEL), _records(folder / "copies", COPY)
    calls, nodes = _records(folder / "calls", CALL), _records(folder / "nodes", NODE)
    lines = _content(folder / "facts").decode(errors="surrogateescape").split("\n")[:-1]
    facts = [line.partition("=")[::2] for line in lines]
    return Recording(
        folder=folder,
        from_ns=from_ns,
        kernels=kernels[_is_timed(kernels) & (kernels["start"] >= from_ns)],
        untimed=int((~_is_timed(kernels)).sum()),
        copies=copies[_is_timed(copies) & (copies["start"] >= from_ns)],
        calls=calls[np.argsort(calls["start"], kind="stable")],
        nodes=nodes,
        texts=dict(_blobs(folder / "texts")),
        facts=dict(facts),
        libraries=tuple(Path(value) for name, value in facts if name == "library"),
    )


def _is_timed(records: np.ndarray) -> np.ndarray:
    return (records["start"] > 0) & (records["start"] <= records["end"])


def _content(path: Path) -> bytes:
    return path.read_bytes() if path.exists() else b""


def _records(path: Path, record: np.dtype) -> np.ndarray:
    """A killed process may have left half a record."""
    content = _content(path)
    return np.frombuffer(content, record, count=len(content) // record.itemsize)


def _blobs(path: Path) -> Iterator[tuple[int, bytes]]:
    if not path.exists():
        return
    with path.open("rb") as file:
        while len(header := file.read(_BLOB_HEADER.size)) == _BLOB_HEADER.size:
            key, size = _BLOB_HEADER.unpack(header)
            if len(content := file.read(size)) == size:
                yield key, content
