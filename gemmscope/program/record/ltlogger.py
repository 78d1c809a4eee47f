"""cuBLASLt's logger, switched on in a running process. cuBLAS passes its GEMMs on to cuBLASLt, so it sees both.

A traced program imports this before its own code, so it imports only the standard library.
"""

import contextlib
import ctypes
import functools
import os
from collections.abc import Callable

# A process that cannot be traced writes a log file. Where this is set, the log's variables are gemmscope's.
OUR_LOG_VARIABLE = "GEMMSCOPE_TRACE_LOG"
LOG_VARIABLES = ("CUBLASLT_LOG_LEVEL", "CUBLASLT_LOG_FILE")
_LIBRARIES = ("libcublasLt.so.13", "libcublasLt.so.12", "libcublasLt.so.11")
_TRACE_MASK = 2
_Callback = ctypes.CFUNCTYPE(None, ctypes.c_int, ctypes.c_char_p, ctypes.c_char_p)


class Logger:
    def __init__(self, on_line: Callable[[int, bytes, bytes], None]) -> None:
        """`on_line` gets the level, the function's name and its arguments, on the thread that makes the call."""
        self._callback = _Callback(on_line)
        self._attached: dict[str, ctypes.CDLL] = {}

    def attach(self) -> bool:
        """To each cuBLASLt that the program has loaded by now. Loading one for it could give it another version."""
        for name in set(_LIBRARIES) - set(self._attached):
            with contextlib.suppress(OSError):
                library = self._attached[name] = ctypes.CDLL(name, os.RTLD_NOLOAD)
                library.cublasLtLoggerSetCallback(self._callback)
                if not _user_logs():
                    library.cublasLtLoggerSetFile(_unwritable_file())
                    library.cublasLtLoggerSetMask(_TRACE_MASK)
        return bool(self._attached)

    def detach(self) -> None:
        for library in self._attached.values():
            if not _user_logs():
                library.cublasLtLoggerSetMask(0)
            library.cublasLtLoggerSetCallback(None)
        self._attached.clear()


def drop_our_log_variables() -> None:
    if os.environ.pop(OUR_LOG_VARIABLE, None):
        for name in LOG_VARIABLES:
            os.environ.pop(name, None)


@functools.cache
def _unwritable_file() -> ctypes.c_void_p:
    """cuBLASLt also writes each line to a file. Where that fails at once, it saves the program a system call."""
    fopen = ctypes.CDLL(None).fopen
    fopen.restype = ctypes.c_void_p
    return ctypes.c_void_p(fopen(os.devnull.encode(), b"re"))


def _user_logs() -> bool:
    return os.environ.get("CUBLASLT_LOG_LEVEL", "0") not in ("", "0", "1")
