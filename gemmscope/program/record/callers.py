"""From a launch's native stack to the library that launched it, and the routine that the program called."""

import re
from collections.abc import Sequence
from typing import NamedTuple

_MATH_LIBRARIES = {
    "libcublas": "cuBLAS",
    "libcusolver": "cuSOLVER",
    "libcusparse": "cuSPARSE",
    "libcutensor": "cuTENSOR",
    "libcudnn": "cuDNN",
    "libcudss": "cuDSS",
    "libcufft": "cuFFT",
    "libmagma": "MAGMA",
    "libslate": "SLATE",
}
_OTHER_LIBRARIES = {
    "libcurand": "cuRAND",
    "libnccl": "NCCL",
    "libtorch": "PyTorch",
    "/cupy": "CuPy",
    "/jax": "JAX",
    "triton": "Triton",
}
_PUBLIC = re.compile(r"((?:cublas|cusolver|cusparse|cutensor|cudss)(?!Lt)[A-Z]\w*?|magma(?:blas)?_\w+?)(_v2)?(_64)?")
_IS_A_PRODUCT = re.compile(r"gem[mv]|matmul", re.IGNORECASE)


class Frame(NamedTuple):
    symbol: str
    file: str


class Caller(NamedTuple):
    library: str = ""
    """Empty for the program's own executable."""
    routine: str = ""
    """Empty where the program asked for this very kernel or GEMM."""


def caller_of(frames: Sequence[Frame]) -> Caller:
    """`frames` lead from the driver's caller out through the math libraries."""
    if not frames:
        return Caller()
    # PyTorch links MAGMA into a library of its own.
    last_magma = max((index for index, frame in enumerate(frames) if frame.symbol.startswith("magma")), default=-1)
    libraries = [
        _named(frame.file, _MATH_LIBRARIES) or ("MAGMA" if index <= last_magma else "")
        for index, frame in enumerate(frames)
    ]
    file = frames[0].file
    library = libraries[0] or _named(file, _OTHER_LIBRARIES) or file.rpartition("/")[2].partition(".")[0]
    outermost = next(filter(None, reversed(libraries)), "")
    symbols = [frame.symbol for frame, its in zip(frames, libraries, strict=True) if its and its == outermost]
    public = next((found[1] for symbol in reversed(symbols) if (found := _PUBLIC.fullmatch(symbol))), "")
    if _IS_A_PRODUCT.search(public) and outermost in ("cuBLAS", "MAGMA"):
        return Caller(library)
    return Caller(library, public or ("" if outermost == "cuBLAS" else outermost))


def _named(file: str, names: dict[str, str]) -> str:
    return next((name for mark, name in names.items() if mark in file), "")
