"""From a kernel record to what users see of it: its readable name and whether it used tensor cores."""

import contextlib
import ctypes
import functools
import hashlib
import os
import queue
import threading
from collections.abc import Iterable
from concurrent.futures import Future, wait
from pathlib import Path

from pydantic import ValidationError

from gemmscope.core import paths
from gemmscope.core.base import Frozen
from gemmscope.core.kernel import KernelInfo, TensorUse
from gemmscope.core.version import __version__
from gemmscope.gpu import cubins, sass, tensor_sass
from gemmscope.gpu.cupti import Record
from gemmscope.gpu.disassembler import DisassemblyError, disassemble
from gemmscope.gpu.names import tensor_use_by_name

# CUPTI reports at least this many registers for any kernel, and for one that calls the driver's code, as assert does.
_FEWEST_REGISTERS, _FEWEST_WITH_A_CALL = 16, 32

# Each takes up to 160 MB.
_MOST_DISASSEMBLERS = 8


class _Function(Frozen):
    registers: frozenset[int]
    """The counts that CUPTI may report for it."""
    tensor: TensorUse


_unfinished: set[Future[_Function]] = set()


def prepare(records: Iterable[Record]) -> None:
    """Start reading these kernels' SASS, so that `describe` waits less or not at all."""
    for record in records:
        _readings(record)


def disassemblies_for(record: Record) -> int:
    """How many it would take to read this kernel, beyond those that the disk cache holds."""
    return sum(not _cached_at(cubin, record.symbol).exists() for cubin in _candidates(record))


def read(symbol: str) -> None:
    """Read a kernel's SASS into the disk cache, and wait for it."""
    wait([_reading(cubin, symbol) for cubin in cubins.holding(symbol)])


def wait_until_idle() -> None:
    """The threads that read SASS hold the GIL for milliseconds at a time."""
    wait(list(_unfinished))


def describe(record: Record) -> KernelInfo:
    name = demangle(record.symbol)
    return KernelInfo(
        name=name,
        grid=record.grid,
        block=record.block,
        registers=record.registers,
        shared_bytes=record.shared_bytes,
        tensor=_from_sass(record) or tensor_use_by_name(name),
    )


def why_no_sass(record: Record) -> str | None:
    readings = _readings(record)
    if not readings:
        return "the code was loaded before the trace began. Call gemmscope.trace() before its first use"
    try:
        for reading in readings:
            reading.result()
    except DisassemblyError as error:
        return str(error)
    return None if _from_sass(record) else "kernels with different code share one name"


@functools.cache
def demangle(symbol: str) -> str:
    if not symbol.startswith("_Z"):
        return symbol
    function = ctypes.CDLL("libstdc++.so.6")["__cxa_demangle"]
    function.restype = ctypes.c_char_p
    name = function(symbol.encode(), None, None, None)
    return name.decode().removeprefix("void ") if name else symbol


def _from_sass(record: Record) -> TensorUse | None:
    try:
        functions = [reading.result() for reading in _readings(record)]
    except DisassemblyError:
        return None
    # A record does not name its module, so among kernels of one name only the register count tells which ran.
    registers = max(record.registers, _FEWEST_REGISTERS)
    return tensor_sass.agreed([function.tensor for function in functions if registers in function.registers])


def _candidates(record: Record) -> list[cubins.Cubin]:
    """An autotuner compiles hundreds of kernels under one name, and few of them have the right register count."""
    holding, registers = cubins.holding(record.symbol), max(record.registers, _FEWEST_REGISTERS)
    fitting = [cubin for cubin in holding if registers in {max(count, _FEWEST_REGISTERS) for count in cubin.registers}]
    return fitting or list(holding)


def _readings(record: Record) -> list[Future[_Function]]:
    return [_reading(cubin, record.symbol) for cubin in _candidates(record)]


@functools.cache
def _reading(cubin: cubins.Cubin, symbol: str) -> Future[_Function]:
    reading: Future[_Function] = Future()
    _unfinished.add(reading)
    reading.add_done_callback(_unfinished.discard)
    _requests().put((reading, cubin, symbol))
    return reading


@functools.cache
def _requests() -> queue.SimpleQueue:
    """Served by plain threads: an executor takes no more work once a traced script's threads have been shut down."""
    requests: queue.SimpleQueue = queue.SimpleQueue()
    # One core stays free for the thread that launches and times.
    for _ in range(min(_MOST_DISASSEMBLERS, max(1, len(os.sched_getaffinity(0)) - 1))):
        threading.Thread(target=_serve, args=(requests,), name="gemmscope-disassembly", daemon=True).start()
    return requests


def _serve(requests: queue.SimpleQueue) -> None:
    while True:
        reading, cubin, symbol = requests.get()
        try:
            reading.set_result(_read(cubin, symbol))
        except Exception as error:
            reading.set_exception(error)


def _cached_at(cubin: cubins.Cubin, symbol: str) -> Path:
    key = hashlib.sha256(f"{__version__} {cubin.digest} {symbol}".encode()).hexdigest()
    return paths.cache_dir() / "machine-code" / f"{key}.json"


def _read(cubin: cubins.Cubin, symbol: str) -> _Function:
    path = _cached_at(cubin, symbol)
    with contextlib.suppress(OSError, ValidationError):
        return _Function.model_validate_json(path.read_bytes())
    content = cubin.read()
    listing = disassemble(content, symbol)
    code = sass.instructions(listing)
    if not code:
        raise DisassemblyError("cuobjdump listed no instruction")
    calls = "CALL.ABS" in listing
    if calls and not sass.tensor_opcodes(code) and _callees_use_tensor_cores(content):
        raise DisassemblyError("it calls separately compiled functions, and some in its module use tensor cores")
    own = max(sass.registers(listing), _FEWEST_REGISTERS)
    registers = frozenset({own, max(own, _FEWEST_WITH_A_CALL) if calls else own})
    function = _Function(registers=registers, tensor=tensor_sass.tensor_use(code))
    with contextlib.suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(function.model_dump_json(), encoding="utf-8")
    return function


def _callees_use_tensor_cores(cubin: bytes) -> bool:
    callees = ",".join(cubins.device_functions(cubin))
    return bool(callees and sass.tensor_opcodes(sass.instructions(disassemble(cubin, callees))))
