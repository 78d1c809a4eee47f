"""Where the records lie in a buffer that CUPTI has filled. The traced program waits for the GIL meanwhile.

A traced program imports this before its own code, so it imports only the standard library.
"""

import array
import ctypes
import functools
import itertools
from typing import Any

from ...gpu import libcupti

_NAME_OFFSET = 104


def index(address: int, content: memoryview) -> tuple[array.array, list[int]]:
    """The offset of every record, and each kernel's pointer to its name."""
    kinds, words = content.cast("I"), content.cast("Q")
    offsets, cursor, next_record = array.array("I"), ctypes.c_size_t(), _next_record()
    names: list[int] = []
    arguments = ctypes.c_void_p(address), ctypes.c_size_t(len(content)), ctypes.byref(cursor)
    while not next_record(*arguments):
        at = cursor.value - address
        if kinds[at // 4] != libcupti.CONCURRENT_KERNEL:
            offsets.append(at)
        elif offsets and kinds[offsets[-1] // 4] == libcupti.CONCURRENT_KERNEL:
            # Two kernels in a row give their records' size, so the rest of their run needs no call of CUPTI.
            size = at - offsets[-1]
            run = itertools.takewhile(libcupti.CONCURRENT_KERNEL.__eq__, kinds[at // 4 :: size // 4])
            end = at + size * len(list(run))
            offsets.extend(range(at, end, size))
            names += words[(at + _NAME_OFFSET) // 8 : end // 8 : size // 8]
            cursor.value = address + offsets[-1]
        else:
            offsets.append(at)
            names.append(words[(at + _NAME_OFFSET) // 8])
    return offsets, names


@functools.cache
def _next_record() -> Any:
    """It keeps the GIL. Handing that to the program and back for each record would take longer than the launch."""
    return ctypes.PyDLL(libcupti.path()).cuptiActivityGetNextRecord
