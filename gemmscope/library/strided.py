"""The GEMM that multiplies two strided arrays where they lie, or the reason why there is none."""

import math
from typing import NamedTuple

from gemmscope.core.base import Refusal, explain
from gemmscope.core.gemm import Gemm
from gemmscope.core.groups import MOST_GROUPS
from gemmscope.core.registry import INPUT_BYTES, Dtype, Kernel

Shape = tuple[int, ...]


class Strided(NamedTuple):
    name: str
    shape: Shape
    strides: Shape
    """In elements."""
    address: int = 0

    @classmethod
    def contiguous(cls, name: str, shape: Shape) -> "Strided":
        return cls(name, shape, tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape))))

    @property
    def extent(self) -> int:
        """Elements from the first to just past the last."""
        return 1 + sum((size - 1) * stride for size, stride in zip(self.shape, self.strides, strict=True))

    def with_axis(self, position: int) -> "Strided":
        shape, strides = ((*sizes[:position], 1, *sizes[position:]) for sizes in (self.shape, self.strides))
        return self._replace(shape=shape, strides=strides)

    def folded(self, axes: int) -> tuple[int, int]:
        """The size and stride of one axis that stands for the first `axes`."""
        count, step = 1, 0
        for size, stride in reversed(list(zip(self.shape[:axes], self.strides, strict=False))):
            if size > 1 and count > 1 and stride != count * step:
                raise self.unusable()
            count, step = count * size, step if count > 1 else stride
        return count, step

    def unusable(self) -> Refusal:
        return Refusal(
            f"{self.name} has the shape {self.shape} and the strides {self.strides}, in elements. matmul copies "
            "nothing, and needs contiguous rows (or, for an input, columns) and a batch whose matrices follow "
            f"one another: make {self.name} contiguous"
        )


def product_shape(a: Shape, b: Shape) -> Shape:
    """As NumPy's matmul gives it, for the cases that need no broadcasting of `a`."""
    if not a or not b:
        raise Refusal("matmul takes vectors, matrices and batches of matrices, not scalars")
    inner = b[-2:][0]
    if a[-1] != inner:
        raise Refusal(f"the shapes {a} and {b} do not multiply: K is {a[-1]} in a and {inner} in b")
    if len(b) > 2 and a[:-2] != b[:-2]:
        raise Refusal(f"the shapes {a} and {b} have different batches. matmul broadcasts only a b that is one matrix")
    return (*a[:-1], *b[1:][-1:])


def grouped_shape(a: Shape, b: Shape, offsets: Shape) -> Shape:
    """As torch._grouped_mm gives it, for groups of rows."""
    if (len(a), len(b), len(offsets)) != (2, 3, 1):
        raise Refusal(
            f"with offsets, a is [M, K], b is [groups, K, N] and offsets is [groups], not {a}, {b} and {offsets}: "
            "the groups are runs of a's rows, and cannot cut up K or N"
        )
    if offsets[0] != b[0]:
        raise Refusal(f"b has {b[0]} groups, and offsets {offsets[0]}: give the end of each group, with no leading 0")
    if b[0] > MOST_GROUPS:
        raise Refusal(f"b has {b[0]:,} groups, and matmul takes at most {MOST_GROUPS:,}")
    if a[1] != b[1]:
        hint = ". For weights stored as [groups, N, K], pass their .mT" if a[1] == b[2] else ""
        raise Refusal(f"the shapes {a} and {b} do not multiply: K is {a[1]} in a and {b[1]} in b{hint}")
    return a[0], b[2]


def gemm_of(kernel: Kernel, dtype: Dtype, a: Strided, b: Strided, c: Strided, grouped: bool = False) -> Gemm:
    """For shapes that `product_shape` or `grouped_shape` accepts, none of them empty."""
    if len(b.shape) == 1:
        b, c = b.with_axis(1), c.with_axis(len(c.shape))
    if len(a.shape) == 1:
        a, c = a.with_axis(0), c.with_axis(0)
    batched = math.prod(b.shape[:-2]) > 1
    (m, k, lda, a_letter), (_, _, ldc, c_letter) = (_matrix(x, batched and not grouped) for x in (a, c))
    _, n, ldb, b_letter = _matrix(b, batched)
    if grouped and a_letter == "T":
        raise Refusal(f"with offsets, a needs contiguous rows, and its strides are {a.strides}: make a contiguous")
    if c_letter == "T":
        raise c.unusable()
    offsets = (x.address % 16 // INPUT_BYTES[dtype] for x in (a, b, c))
    fields = dict(zip(("offset", "offsetb", "offsetc"), offsets, strict=True))
    fields |= {"m": m, "n": n, "k": k, "lda": lda, "ldb": ldb, "ldc": ldc}
    fields["groups" if grouped else "batch"] = math.prod(b.shape[:-2])
    try:
        return Gemm.model_validate({"kernel": kernel, "dtype": dtype, "layout": a_letter + b_letter, **fields})
    except ValueError as error:
        raise Refusal(explain(error)) from None


def _matrix(array: Strided, batched: bool) -> tuple[int, int, int, str]:
    """Rows, columns, leading dimension and layout. Without a batch, all axes but the last count as rows."""
    batch_step = array.folded(len(array.shape) - 2)[1] if batched else 0
    rows, row_step = (array.shape[-2], array.strides[-2]) if batched else array.folded(len(array.shape) - 1)
    columns, column_step = array.shape[-1], array.strides[-1]
    readings = ("N", rows, row_step, columns, column_step), ("T", columns, column_step, rows, row_step)
    for letter, lines, line_step, length, step in readings:
        # The stride of an axis of length one means nothing.
        leading = line_step if lines > 1 else batch_step or length
        if (step == 1 or length == 1) and leading >= length and (not batched or batch_step == lines * leading):
            return rows, columns, leading, letter
    raise array.unusable()
