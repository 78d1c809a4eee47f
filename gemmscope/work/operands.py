"""A GEMM's arrays on the GPU, with seeded inputs."""

import copy
import math
import weakref
from typing import Literal

import cupy
import numpy as np

from gemmscope.core.base import Refusal
from gemmscope.core.gemm import Gemm
from gemmscope.core.kernel import Accuracy
from gemmscope.core.matrices import Matrices
from gemmscope.core.scales import BLOCK_SCALED_ROWS
from gemmscope.work import elements, reference
from gemmscope.work.memory import require_memory
from gemmscope.work.own_matrices import OwnMatrices, on_the_gpu
from gemmscope.work.protocol import Inputs

_STORAGE = {"dtype", "m", "n", "k", "layout", "batch", "lda", "ldb", "ldc", "offset", "offsetb", "offsetc"}
_STORAGE |= {"beta", "out", "epilogue", "scaling", "broadcast", "groups", "skew"}
# Room for what a library allocates by itself.
_SPARE_BYTES = 32 * 2**20
# Kernels, cuBLAS's among them, reckon offsets within a tile of up to 512 rows in 32 bits.
_LONGEST_PADDED_ROW = 2**22
# For A and B, the spread of whole rows and columns, that of single elements, and the share of zeros. A's rows then
# span 2^25 to 2^30, as a pretrained model's gradients do, and B is like its activations.
_UNEVEN = (2, 3, 0.25), (1, 1, 0)


class Operands:
    """Flat byte arrays, laid out as `Gemm.storage` says. Every method waits for the whole GPU."""

    def __init__(self, gemm: Gemm, fill: Literal["random", "zeros"] = "random") -> None:
        self._gemm = gemm
        self._copies: weakref.WeakValueDictionary[int, Operands] = weakref.WeakValueDictionary()
        self.own: OwnMatrices | None = None
        self.a, self.b, self.c = self._allocate()
        self.ends: cupy.ndarray = cupy.asarray(np.array(gemm.group_ends, np.int32)) if gemm.groups else None
        """The row after each group's last."""
        self.bias = None
        if "bias" in gemm.epilogue:
            self.bias = elements.empty(gemm.n, elements.bias_type(gemm))
            elements.fill_random(self.bias, elements.bias_type(gemm), 3, math.sqrt(gemm.k))
        self.scales = None if gemm.scaling == "none" else _random_scales(gemm)
        """FP8's factors for A and for B, laid out as `Gemm.scale_layouts` says. Each group's B has its own."""
        self.fill(fill)
        self.poison()

    def fill(self, fill: Inputs, first_row: int = 0) -> None:
        cupy.cuda.runtime.deviceSynchronize()
        if isinstance(fill, Matrices):
            self.own = on_the_gpu(fill)
            self.own.load(self._gemm, (self.a, self.b), self.scales, first_row)
        else:
            if self.own and self.scales:
                for factors, random in zip(self.scales, _random_scales(self._gemm), strict=True):
                    factors.data.copy_from_device(random.data, random.nbytes)
            self.own = None
            for seed, array in enumerate((self.a, self.b)):
                if fill == "zeros":
                    array.data.memset(0, array.nbytes)
                else:
                    elements.fill_random(array, self._gemm.dtype, seed)
                if fill == "uneven":
                    elements.spread(array, self._gemm.dtype, self._gemm.storage[seed][2], seed, *_UNEVEN[seed])
        cupy.cuda.runtime.deviceSynchronize()

    def poison(self) -> None:
        """Fill C with NaN, or for integers with a value that no product reaches. Where beta reads C, with numbers."""
        gemm = self._gemm
        cupy.cuda.runtime.deviceSynchronize()
        self._earlier_c = None
        if gemm.beta:
            # As large as the product, so that neither hides the other's absence.
            elements.fill_random(self.c, gemm.output_type, 2, math.sqrt(gemm.k) / max(1, abs(gemm.beta)))
            self._earlier_c = reference.sampled_c(gemm, self.c)
        else:
            self.c.data.memset(0x80 if gemm.dtype == "i8" else 0xFF, self.c.nbytes)
        cupy.cuda.runtime.deviceSynchronize()

    def verify(self, gemm: Gemm) -> float:
        """The error of the result that `gemm` left in C. Raises MeasurementError if that result is wrong."""
        cupy.cuda.runtime.deviceSynchronize()
        return reference.verify(gemm, reference.Call(self.a, self.b, self.c, self._earlier_c, self.bias, self.scales))

    def accuracy(self) -> Accuracy:
        assert self.own
        cupy.cuda.runtime.deviceSynchronize()
        return self.own.accuracy(self._gemm, (self.a, self.b), self.scales, self.c)

    def copies(self, count: int) -> list["Operands"]:
        """With the same contents in other places. GEMMs that share these operands share the copies too."""
        require_memory(max(0, count - len(self._copies)) * sum(self._gemm.operand_bytes), "rotating A, B and C needs")
        found = []
        for index in range(count):
            found.append(self._copies.get(index) or self._copy())
            self._copies[index] = found[-1]
        cupy.cuda.runtime.deviceSynchronize()
        return found

    def _copy(self) -> "Operands":
        other = copy.copy(self)
        other.a, other.b, other.c = self._allocate()
        for source, target in ((self.a, other.a), (self.b, other.b), (self.c, other.c)):
            target.data.copy_from_device_async(source.data, source.nbytes)
        return other

    def _allocate(self) -> list[cupy.ndarray]:
        gemm = self._gemm
        offsets = (gemm.offset, gemm.offsetb, gemm.offsetc)
        skipped = [offset * width for offset, width in zip(offsets, gemm.widths, strict=True)]
        # In a loop over the groups, cuBLAS's last call may run on past M.
        spare = gemm.byte_offsets(0, BLOCK_SCALED_ROWS - 1 if gemm.groups and gemm.scaling == "block" else 0)
        sizes = zip(skipped, gemm.operand_bytes, spare, strict=True)
        return [cupy.empty(skip + size + more, np.uint8)[skip : skip + size] for skip, size, more in sizes]


def _random_scales(gemm: Gemm) -> list[cupy.ndarray]:
    """The matrices of a batch have equal factors. cuBLASLt may look for each one's behind the last's."""
    random = np.random.default_rng(0)
    of_a, of_b = gemm.scale_layouts
    sizes = of_a.size, (gemm.groups or 1) * of_b.size
    require_memory(4 * gemm.batch * sum(sizes), "the scale factors need")
    factors = (random.uniform(0.5, 1, size).astype(np.float32) for size in sizes)
    return [cupy.asarray(np.tile(of_one, gemm.batch)) for of_one in factors]


_shared: weakref.WeakValueDictionary[tuple[object, ...], Operands] = weakref.WeakValueDictionary()


def shared_operands(gemm: Gemm, slot: int) -> Operands:
    """GEMMs of one slot and storage get the same operands, for as long as any of them holds those."""
    for name, (_, columns, stride) in zip(("lda", "ldb", "ldc"), gemm.storage, strict=True):
        if stride > max(_LONGEST_PADDED_ROW, 2 * columns):
            raise Refusal(f"{name}={stride} is too large: a padded row can have {_LONGEST_PADDED_ROW:,} elements")
    key = (slot, *gemm.model_dump(include=_STORAGE).values())
    if (operands := _shared.get(key)) is None:
        require_memory(sum(gemm.operand_bytes) + _SPARE_BYTES, "A, B and C need")
        operands = _shared[key] = Operands(gemm)
    return operands
