"""Which kernels belong to which logged cuBLAS call.

cuBLASLt logs a call just before it launches the call's kernels, on the same thread, and logs nothing when it returns.
"""

import functools
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

_PRODUCT = re.compile(r"gemm|gemv|nvjet|matmul|dot_kernel|triton_\w*_(add|b)?mm(_|$)", re.IGNORECASE)
# They finish or prepare another kernel's product.
_HELPER = re.compile(
    r"splitKreduce|split_k_kernel|reduce_1Block|epilogue::|scal_\w*kernel|cublasLt::(?!\w*gem[mv])", re.IGNORECASE
)
_CONVOLUTION = re.compile(r"fprop|dgrad|wgrad|convolve|cudnn|fmha|flash", re.IGNORECASE)
# cuBLAS logs these routines as GEMMs, but they do about half of that arithmetic.
_TRIANGULAR = re.compile(r"syr2?k|her2?k|trmm|trsm", re.IGNORECASE)


class Call(NamedTuple):
    time_ns: int
    thread: int
    message: int


class Site(NamedTuple):
    """A kernel's launch, or its capture into a CUDA graph."""

    time_ns: int
    thread: int
    key: int
    name: str
    library: str
    """Empty where it is unknown."""
    routine: str = ""


class Match(NamedTuple):
    site: int
    message: int
    first: bool
    """One kernel of each call is the first, so these count the executions."""


@functools.lru_cache(maxsize=4096)
def looks_like_a_gemm(name: str) -> bool:
    return bool(_PRODUCT.search(name) or is_helper(name)) and not _CONVOLUTION.search(name)


def match(calls: Iterable[Call], sites: Iterable[Site]) -> Iterator[Match]:
    """A call owns the cuBLAS kernels that follow it, up to a second product, which is an unlogged call's."""
    message: int | None = None
    thread, product, routine, first = None, "", "", True
    events: list[Call | Site] = [*calls, *sites]
    for event in sorted(events, key=lambda event: (event.thread, event.time_ns)):
        if isinstance(event, Call):
            message, thread, product, first = event.message, event.thread, "", True
        elif message is None or event.thread != thread:
            continue
        elif not first and event.routine != routine:
            message = None
        elif _is_cublas_gemm(event) and (is_helper(event.name) or product in ("", event.name)):
            yield Match(event.key, message, first)
            product, routine, first = product if is_helper(event.name) else event.name, event.routine, False
        else:
            message = None


def _is_cublas_gemm(site: Site) -> bool:
    if _is_triangular(site.name):
        return False
    return "cuBLAS" in site.library if site.library else looks_like_a_gemm(site.name)


@functools.lru_cache(maxsize=4096)
def is_helper(name: str) -> bool:
    return bool(_HELPER.search(name.partition("<")[0]))


@functools.lru_cache(maxsize=4096)
def _is_triangular(name: str) -> bool:
    return bool(_TRIANGULAR.search(name))
