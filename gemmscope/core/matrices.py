"""The user's own A and B. A run keeps their names, shapes and a digest, and never their values."""

import hashlib
import io
import math
from pathlib import Path
from typing import Annotated, BinaryIO, Literal, Self

import numpy as np
from pydantic import AfterValidator, Field, PositiveInt, PrivateAttr

from gemmscope.core import paths
from gemmscope.core.base import Frozen, Refusal

MOST_ELEMENTS = 2**26
"""In each of A, B and their product."""
# Beyond these, the squares that the error's norm is made of leave the range of a double.
_SMALLEST, _LARGEST = 1e-60, 1e60
_MOST_OF = {"f64": _LARGEST, "f32": float(np.finfo(np.float32).max), "bf16": 3.38e38, "f16": 65504.0}
# What numpy.save makes of the bfloat16 of JAX and ml_dtypes.
_SAVED_BFLOAT16 = "void16"
# NumPy lacks bfloat16 and FP8, so people view PyTorch's as these to save them.
_MAYBE_BITS = ("int16", "uint16", "uint8")

Source = Path | bytes | np.ndarray
Name = Annotated[str, Field(max_length=300), AfterValidator(paths.shown)]


class _Values:
    """Equal to any other, so that a spec equals the one that its run file gives back. The digest tells them apart."""

    def __init__(self, *arrays: np.ndarray) -> None:
        self.arrays = arrays

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Values)


class Matrices(Frozen):
    a: Name
    b: Name
    m: PositiveInt
    n: PositiveInt
    k: PositiveInt
    dtype: Literal["f64", "f32", "f16"]
    """The wider of the two that they were saved in. f32 also holds bfloat16 and float8, which NumPy lacks."""
    digest: Annotated[str, Field(max_length=64)]
    _values: _Values = PrivateAttr(default_factory=_Values)

    @classmethod
    def read(cls, a: Source, b: Source, names: tuple[str, str] | None = None) -> Self:
        """From .npy files, their contents, or arrays. Raises Refusal."""
        sources = {"A": a, "B": b}
        a_name, b_name = names or [str(it) if isinstance(it, Path) else letter for letter, it in sources.items()]
        left, right = _matrix(a, a_name, batched=True), _matrix(b, b_name)
        (m, k), (rows, n) = left.shape, right.shape
        if k != rows:
            hint = f". {b_name} would fit if it were transposed" if n == k else ""
            raise Refusal(
                f"{a_name} is {m}×{k} and {b_name} is {rows}×{n}: A needs as many columns as B has rows{hint}"
            )
        if m * n > MOST_ELEMENTS:
            raise Refusal(f"their product would be {m}×{n}, and the limit is {MOST_ELEMENTS:,} elements")
        digest = hashlib.sha256(left.data)
        digest.update(right.data)
        dtype = f"f{8 * max(left.itemsize, right.itemsize)}"
        fields = {"a": a_name, "b": b_name, "m": m, "n": n, "k": k, "dtype": dtype, "digest": digest.hexdigest()[:16]}
        matrices = cls.model_validate(fields)
        matrices._values.arrays = left, right
        return matrices

    def arrays(self) -> tuple[np.ndarray, ...]:
        if not self._values.arrays:
            raise Refusal(f"a run does not store its matrices: give {self.a} and {self.b} again")
        return self._values.arrays

    def require_range(self, dtype: str) -> None:
        if dtype not in _MOST_OF:
            raise Refusal(
                f"your own matrices can be measured as {', '.join(_MOST_OF)}, and not as {dtype}. "
                "Give no precision to measure them in all, FP8 included"
            )
        for name, array in zip((self.a, self.b), self.arrays(), strict=True):
            if (largest := _largest(array)) > _MOST_OF[dtype]:
                raise Refusal(f"{name} holds a value of size {largest:.3g}, which overflows {dtype}")


def _matrix(source: Source, name: str, *, batched: bool = False) -> np.ndarray:
    """With `batched`, leading dimensions become rows, as they do in a linear layer."""
    if isinstance(source, np.ndarray):
        _require_form(name, source.shape, source.dtype, batched)
        array = source
    else:
        try:
            with Path(paths.expanded(source)).open("rb") if isinstance(source, Path) else io.BytesIO(source) as file:
                array = _load(file, name, batched)
        except OSError as error:
            raise Refusal(f"{name} cannot be read: {error.strerror or error}") from None
    array = _as_floats(array).reshape(-1, array.shape[-1])
    if not (finite := np.isfinite(array)).all():
        row, column = np.unravel_index(finite.argmin(), array.shape)
        count = array.size - np.count_nonzero(finite)
        raise Refusal(f"{name} holds NaN or Inf in {count:,} of its elements, the first at row {row}, column {column}")
    if not (largest := _largest(array)):
        raise Refusal(f"{name} holds only zeros, so every precision would seem exact")
    if not _SMALLEST <= largest <= _LARGEST:
        raise Refusal(f"{name}'s largest value is {largest:.3g}: scale it to between {_SMALLEST:g} and {_LARGEST:g}")
    return array


def _as_floats(array: np.ndarray) -> np.ndarray:
    """In one of NumPy's three usual types. Only longdouble and the longest integers lose digits."""
    dtype = array.dtype
    if dtype.name == _SAVED_BFLOAT16:
        return (np.ascontiguousarray(array).view("<u2").astype(np.uint32) << 16).view(np.float32)
    if dtype.name in ("float16", "float32"):
        return np.ascontiguousarray(array, dtype.name)
    return np.ascontiguousarray(array, np.float32 if "float" in dtype.name and dtype.itemsize <= 2 else np.float64)


def _largest(array: np.ndarray) -> float:
    return max(float(array.max()), -float(array.min()))


def _load(file: BinaryIO, name: str, batched: bool) -> np.ndarray:
    """The header is checked first, since it alone decides how much NumPy allocates."""
    npy = np.lib.format
    try:
        read_header = npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
    except ValueError:
        raise Refusal(f"{name} is not a .npy file: write it with numpy.save, not savez or torch.save") from None
    try:
        shape, _, dtype = read_header(file)
    except Exception:
        raise Refusal(f"{name} has a type or a header that NumPy cannot read: save it as float32") from None
    _require_form(name, shape, dtype, batched)
    file.seek(0)
    try:
        return npy.read_array(file, allow_pickle=False)
    except ValueError:
        raise Refusal(f"{name} is cut short: it holds fewer values than its header says") from None


def _require_form(name: str, shape: tuple[int, ...], dtype: np.dtype, batched: bool) -> None:
    if dtype.name == "void8":
        raise Refusal(f"{name} holds 8-bit values, and a .npy file does not say of which type: save it as float32")
    if dtype.name in _MAYBE_BITS:
        raise Refusal(
            f"{name} holds {dtype.name} values, which may be the bits of bfloat16 or FP8: save it as float32, "
            "in PyTorch with tensor.float().numpy()"
        )
    if dtype.names or not (dtype.kind in "iu" or "float" in dtype.name or dtype.name == _SAVED_BFLOAT16):
        raise Refusal(f"{name} holds {dtype.name} values: save it as float64, float32 or float16")
    if len(shape) < 2 or (len(shape) > 2 and not batched) or min(shape) < 1:
        raise Refusal(f"{name} has the shape {shape}, and a matrix has two dimensions, each above 0")
    if math.prod(shape) > MOST_ELEMENTS:
        size = "×".join(map(str, shape))
        raise Refusal(f"{name} is {size}, and the limit is {MOST_ELEMENTS:,} elements, as in 8192×8192")
