"""Has the main thread call a function between two of its own bytecodes, as it would a signal handler."""

import collections
import ctypes
import time
from collections.abc import Callable

_RETRY_SECONDS = 0.01

_functions: collections.deque[Callable[[], None]] = collections.deque()


class _NextCall:
    """CPython wants a C function that returns 0, or -1 on an exception: PyObject_IsTrue of this is one.

    A ctypes callback would swallow a KeyboardInterrupt.
    """

    def __bool__(self) -> bool:
        _functions.popleft()()
        return False


_next_call = _NextCall()


def call_soon(function: Callable[[], None]) -> None:
    """From another thread. The call waits for as long as the main thread runs no Python."""
    _functions.append(function)
    while ctypes.pythonapi.Py_AddPendingCall(ctypes.pythonapi.PyObject_IsTrue, ctypes.py_object(_next_call)):
        time.sleep(_RETRY_SECONDS)
