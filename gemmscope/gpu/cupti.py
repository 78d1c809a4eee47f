"""CUPTI's records of the kernels, copies and memsets of a short measurement."""

import ctypes
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from gemmscope.core.kernel import MOST_RECORDS, CopyKind
from gemmscope.gpu import libcupti
from gemmscope.gpu.libcupti import CuptiUnavailable, call, library, synchronize, version

__all__ = [
    "CopyRecord",
    "CuptiUnavailable",
    "Record",
    "Records",
    "call",
    "capture",
    "library",
    "version",
]

_BUFFER_BYTES = 2**20
# By CUpti_ActivityMemcpyKind. The others are between CUDA arrays and device memory.
DIRECTIONS: dict[int, CopyKind] = {1: "h2d", 3: "h2d", 2: "d2h", 4: "d2h", 9: "h2h", 10: "p2p"}
_PAGEABLE = 1


class Record(NamedTuple):
    symbol: str
    start_ns: int
    end_ns: int
    stream: int
    correlation: int
    """Rises with each launch call."""
    grid: tuple[int, int, int]
    block: tuple[int, int, int]
    registers: int
    shared_bytes: int
    device: int = 0


class CopyRecord(NamedTuple):
    kind: CopyKind
    start_ns: int
    end_ns: int
    stream: int
    correlation: int
    """Rises with each call, in one sequence with the kernels'."""
    bytes: int
    pageable: bool
    device: int = 0


class Records(list[Record]):
    copies: Sequence[CopyRecord] = ()
    """Memcpys and memsets, where they were asked for."""


class KernelActivity(ctypes.Structure):
    """The leading fields, which CUpti_ActivityKernel9 and its successors share."""

    _fields_ = (
        ("kind", ctypes.c_uint32),
        ("cache_and_shared_config", ctypes.c_uint16),
        ("registers", ctypes.c_uint16),
        ("global_cache_config", ctypes.c_uint64),
        ("start", ctypes.c_uint64),
        ("end", ctypes.c_uint64),
        ("completed", ctypes.c_uint64),
        ("device", ctypes.c_uint32),
        ("context", ctypes.c_uint32),
        ("stream", ctypes.c_uint32),
        ("grid", ctypes.c_int32 * 3),
        ("block", ctypes.c_int32 * 3),
        ("shared", ctypes.c_int32 * 2),
        ("local_memory", ctypes.c_uint32 * 2),
        ("correlation", ctypes.c_uint32),
        ("grid_id", ctypes.c_int64),
        ("name", ctypes.c_void_p),
    )


class CopyActivity(ctypes.Structure):
    """The leading fields of a memcpy's record. A memset's and a peer copy's have their times and stream there too."""

    _fields_ = (
        ("kind", ctypes.c_uint32),
        ("direction", ctypes.c_uint8),
        ("source", ctypes.c_uint8),
        ("destination", ctypes.c_uint8),
        ("flags", ctypes.c_uint8),
        ("bytes", ctypes.c_uint64),
        ("start", ctypes.c_uint64),
        ("end", ctypes.c_uint64),
        ("device", ctypes.c_uint32),
        ("context", ctypes.c_uint32),
        ("stream", ctypes.c_uint32),
        ("correlation", ctypes.c_uint32),
        ("peer_fields", ctypes.c_uint32 * 3),
        ("peer_correlation", ctypes.c_uint32),
    )

    def record(self) -> CopyRecord:
        memset = self.kind == libcupti.MEMSET
        return CopyRecord(
            "memset" if memset else DIRECTIONS.get(self.direction, "d2d"),
            self.start,
            self.end,
            self.stream,
            self.peer_correlation if self.kind == libcupti.PEER_MEMCPY else self.correlation,
            self.bytes,
            pageable=not memset and _PAGEABLE in (self.source, self.destination),
            device=self.device,
        )


_lent: dict[int, ctypes.Array[ctypes.c_uint64]] = {}
_surrendered: list[object] = []
_capturing: list[Records] = []
_copies: list[CopyRecord] = []
_SizePointer = ctypes.POINTER(ctypes.c_size_t)


@ctypes.CFUNCTYPE(None, _SizePointer, _SizePointer, _SizePointer)
def _lend_buffer(address: ctypes.Array, size: ctypes.Array, most_records: ctypes.Array) -> None:
    buffer = (ctypes.c_uint64 * (_BUFFER_BYTES // 8))()
    _lent[ctypes.addressof(buffer)] = buffer
    address[0], size[0], most_records[0] = ctypes.addressof(buffer), _BUFFER_BYTES, 0


@ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_uint32, ctypes.c_void_p, ctypes.c_size_t, ctypes.c_size_t)
def _read_buffer(_context: int, _stream: int, address: int, _size: int, used: int) -> None:
    buffer = _lent.pop(address, None)
    if buffer is None or not _capturing:
        return
    records = _capturing[0]
    cursor = ctypes.POINTER(KernelActivity)()
    while library().cuptiActivityGetNextRecord(buffer, ctypes.c_size_t(used), ctypes.byref(cursor)) == 0:
        row = cursor.contents
        if row.kind in libcupti.COPIES and (copy := CopyActivity.from_address(ctypes.addressof(row))).start > 0:
            _copies.append(copy.record())
        if row.kind != libcupti.CONCURRENT_KERNEL:
            continue
        if 0 < row.start <= row.end and len(records) < MOST_RECORDS:
            # A name can be kilobytes long, and a loop launches it again and again.
            symbol = sys.intern(ctypes.string_at(row.name).decode(errors="replace") if row.name else "unnamed")
            launch = (tuple(row.grid), tuple(row.block), row.registers, sum(row.shared), row.device)
            records.append(Record(symbol, row.start, row.end, row.stream, row.correlation, *launch))


@contextmanager
def capture(*, copies: bool = False) -> Iterator[Records]:
    """Record the kernels launched inside the block. The list is whole, and in launch order, when the block ends."""
    if _capturing:
        raise CuptiUnavailable("this process is being traced already")
    call("cuptiActivityRegisterCallbacks", _lend_buffer, _read_buffer)
    kinds = (libcupti.CONCURRENT_KERNEL, *(libcupti.COPIES if copies else ()))
    for kind in kinds:
        call("cuptiActivityEnable", kind)
    records = Records()
    _capturing.append(records)
    try:
        yield records
    finally:
        try:
            synchronize()
        finally:
            _collect(records, kinds)


def _collect(records: Records, kinds: Sequence[int]) -> None:
    # After a CUDA fault these may fail, and what was recorded before it is still wanted.
    for kind in kinds:
        library().cuptiActivityDisable(kind)
    library().cuptiActivityFlushAll(1)
    _capturing.clear()
    # A profiler that took CUPTI on the way may still read the buffers that were not returned, so they are never freed.
    _surrendered.extend(_lent.values())
    _lent.clear()
    records.sort(key=lambda record: (record.correlation, record.start_ns))
    records.copies = sorted(_copies, key=lambda copy: (copy.correlation, copy.start_ns))
    _copies.clear()
