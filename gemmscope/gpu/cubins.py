"""The SASS of every module that this process loads, from CUPTI's callback. It needs no special rights."""

import ctypes
import functools
import hashlib
import os
import re
import tempfile
import threading
from typing import IO, NamedTuple

from gemmscope.gpu import cupti

_RESOURCE_DOMAIN = 3
_MODULE_LOADED = 6
_MOST_KEPT_BYTES = 2 * 2**30
# Each function has a section of its own, and the string table names them all.
_CODE_SECTION = re.compile(rb"\0\.text\.([^\0]+)")
_PARAMETER_SECTION = re.compile(rb"\0\.nv\.constant0\.([^\0]+)")
# EIATTR_REGCOUNT in the section .nv.info: a function's symbol and its count.
_REGISTER_COUNT = re.compile(rb"\x04\x2f\x08\x00.{4}(.)\0\0\0", re.DOTALL)


class Cubin(NamedTuple):
    digest: str
    offset: int
    size: int
    registers: frozenset[int]
    """The counts that its kernels have. Empty where it does not say."""

    def read(self) -> bytes:
        return os.pread(_spool().fileno(), self.size, self.offset)


class _Module(ctypes.Structure):
    _fields_ = (("id", ctypes.c_uint32), ("size", ctypes.c_size_t), ("cubin", ctypes.c_void_p))


class _Resource(ctypes.Structure):
    _fields_ = (("context", ctypes.c_void_p), ("stream", ctypes.c_void_p), ("module", ctypes.POINTER(_Module)))


_subscriber = ctypes.c_void_p()
_lock = threading.Lock()
_digests: set[str] = set()
_by_symbol: dict[str, list[Cubin]] = {}


def watch() -> None:
    """Keep what is loaded from now on. CUPTI takes one subscriber, so this fails beside another profiler."""
    if not _subscriber:
        cupti.call("cuptiSubscribe", ctypes.byref(_subscriber), _on_load, None)
        cupti.call("cuptiEnableCallback", 1, _subscriber, _RESOURCE_DOMAIN, _MODULE_LOADED)


def stop_watching() -> None:
    if _subscriber:
        cupti.library().cuptiUnsubscribe(_subscriber)
        _subscriber.value = None


def holding(symbol: str) -> tuple[Cubin, ...]:
    """The cubins with a function of this name. Code that is compiled at run time often has several."""
    return tuple(_by_symbol.get(symbol, ()))


def device_functions(content: bytes) -> list[str]:
    """Those that were compiled apart from their kernels, as with -G or -rdc. Only kernels have parameters' sections."""
    names = set(_CODE_SECTION.findall(content)) - set(_PARAMETER_SECTION.findall(content))
    return sorted(name.decode(errors="replace") for name in names)


def keep(content: bytes) -> None:
    digest = hashlib.sha256(content).hexdigest()
    with _lock:
        offset = _spool().tell()
        if digest in _digests or offset + len(content) > _MOST_KEPT_BYTES:
            return
        if _spool().write(content) == len(content):
            _digests.add(digest)
            registers = frozenset(int.from_bytes(count, "little") for count in _REGISTER_COUNT.findall(content))
            cubin = Cubin(digest, offset, len(content), registers)
            for symbol in set(_CODE_SECTION.findall(content)):
                _by_symbol.setdefault(symbol.decode(errors="replace"), []).append(cubin)


@ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_int, ctypes.c_uint32, ctypes.POINTER(_Resource))
def _on_load(_user: int, _domain: int, _event: int, resource: ctypes.Array) -> None:
    module = resource[0].module[0]
    keep(ctypes.string_at(module.cubin, module.size))


@functools.cache
def _spool() -> IO[bytes]:
    """Cubins wait on disk, in a file with no name, which goes even when the process is killed."""
    return tempfile.TemporaryFile(buffering=0)
