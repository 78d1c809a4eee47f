"""Room on the GPU."""

import cupy

from gemmscope.core.base import Refusal


def require_memory(needed: int, subject: str) -> None:
    free = cupy.cuda.runtime.memGetInfo()[0] + cupy.get_default_memory_pool().free_bytes()
    if needed > free:
        raise Refusal(
            f"{subject} {needed:,} bytes ({needed / 2**30:,.1f} GiB) of GPU memory, "
            f"and {free:,} bytes ({free / 2**30:,.1f} GiB) are free"
        )
