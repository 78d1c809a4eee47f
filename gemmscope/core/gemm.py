"""One GEMM, C[M,N] = op(A) @ op(B) in row-major terms, and its notation KERNEL:DTYPE:SIZE[:key=value...]."""

import itertools
import math
import re
from collections.abc import Sequence
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from gemmscope.core.base import Refusal
from gemmscope.core.groups import MOST_GROUPS, MOST_SKEW, USUAL_SKEW, group_sizes
from gemmscope.core.notation import Bytes, Notated, known_entry, parts_of, read_options
from gemmscope.core.registry import (
    DTYPE_SPELLINGS,
    INPUT_BYTES,
    KERNELS,
    OPERATIONS,
    OUTPUT_BYTES,
    PEERS,
    Dtype,
    Entry,
    Kernel,
    entry_of,
)
from gemmscope.core.scales import ScaleLayout, Scaling, scale_layouts

MAX_DIMENSION = 2**31 - 1
MAX_BATCH = 2**20
MOST_LOOP_STREAMS = 8

Dimension = Annotated[int, Field(ge=1, le=MAX_DIMENSION)]
Offset = Annotated[int, Field(ge=0, le=2**20)]
Layout = Literal["NN", "NT", "TN", "TT"]
Mode = Literal["default", "pedantic", "tf32", "tensor-op", "emulated", "no-tensor"]
Output = Literal["f32", "f16", "bf16"]
Broadcast = Literal["none", "a", "b", "both"]
Epilogue = Literal["none", "bias", "relu", "gelu", "bias-relu", "bias-gelu"]
Compute = Literal[
    "auto",
    "16f",
    "16f-pedantic",
    "32f",
    "32f-pedantic",
    "32f-fast-16f",
    "32f-fast-16bf",
    "32f-fast-tf32",
    "32f-emulated",
    "64f",
    "64f-pedantic",
    "64f-emulated",
    "32i",
    "32i-pedantic",
]

# The first of each is what "auto" means.
COMPUTE_TYPES: dict[Dtype, tuple[Compute, ...]] = {
    "f64": ("64f", "64f-pedantic", "64f-emulated"),
    "f32": ("32f", "32f-pedantic", "32f-fast-tf32", "32f-fast-16f", "32f-fast-16bf", "32f-emulated"),
    "f16": ("32f", "32f-pedantic", "16f", "16f-pedantic"),
    "bf16": ("32f", "32f-pedantic"),
    "i8": ("32i", "32i-pedantic"),
    "fp8": ("32f",),
    "c64": ("32f", "32f-pedantic", "32f-fast-tf32"),
    "c128": ("64f", "64f-pedantic"),
}
# What C can be besides its usual type, which is that of the inputs, bf16 for fp8 and i32 for i8.
OTHER_OUTPUTS: dict[Dtype, tuple[Output, ...]] = {"f16": ("f32",), "bf16": ("f32",), "fp8": ("f16", "f32")}

_SHAPE_KEYS = ("layout", "batch", "lda", "ldb", "ldc")


class Gemm(Notated):
    POSITIONAL = ("kernel", "dtype", "m", "n", "k")

    kernel: Kernel
    dtype: Dtype
    m: Dimension
    n: Dimension
    k: Dimension
    layout: Layout = "NT"
    batch: Annotated[int, Field(ge=1, le=MAX_BATCH)] = 1
    broadcast: Broadcast = "none"
    """The input that every member of the batch shares, by a batch stride of 0."""
    batched: bool = False
    """A batch of 1 goes through the batched call, as a larger one always does."""
    groups: Annotated[int, Field(ge=1, le=MOST_GROUPS)] | None = None
    """The M rows are so many groups of uneven size, each with its own B."""
    skew: Annotated[float, Field(ge=0, le=MOST_SKEW)] = USUAL_SKEW
    """How uneven the groups are: the standard deviation of the logarithm of their sizes."""
    loop: bool = False
    """cuBLAS is called once for each group that has rows."""
    streams: Annotated[int, Field(ge=1, le=MOST_LOOP_STREAMS)] = 1
    """The loop's calls go to so many streams in turn."""
    mode: Mode = "default"
    compute: Compute = "auto"
    lda: Dimension | None = None
    """Elements from one stored row of A to the next; None when the rows touch. Likewise ldb and ldc."""
    ldb: Dimension | None = None
    ldc: Dimension | None = None
    sms: Annotated[int, Field(ge=1, le=1024)] | None = None
    """Our kernels size their grid for this many SMs; cuBLAS takes it as its SM count target."""
    blocks: Annotated[int, Field(ge=1, le=32)] | None = None
    """At most this many blocks of our kernel on an SM."""
    slim: bool = False
    """The small-footprint variant of our kernel, which leaves room on the SM for another such kernel."""
    beta: Annotated[float, Field(ge=-1000, le=1000)] = 0
    """C = A @ B + beta C."""
    out: Output | None = None
    """The type of C, where it is not the usual one."""
    epilogue: Epilogue = "none"
    """The bias has N elements, and is added before the activation."""
    offset: Offset = 0
    """Elements from the start of an aligned buffer to A. Likewise offsetb and offsetc."""
    offsetb: Offset = 0
    offsetc: Offset = 0
    workspace: Bytes | None = None
    """What cuBLAS is given; None for its default."""
    fastaccum: bool = False
    """FP8's fast accumulation."""
    scaling: Scaling = "none"
    """FP8's scale factors: one per input, per row of A and column of B, or per 1×128 of A and 128×128 of B."""
    reduction: Literal["any", "full"] = "any"
    """With full, cuBLAS may not add the parts of a split-K in the output's lower precision."""

    @model_validator(mode="before")
    @classmethod
    def _spell_one_way(cls, fields: Any) -> Any:
        if isinstance(fields, dict) and fields.get("out"):
            usual = "bf16" if fields.get("dtype") == "fp8" else fields.get("dtype")
            fields = fields | {"out": None} if fields["out"] == usual else fields
        if isinstance(fields, dict) and fields.get("batched") and str(fields.get("batch", 1)).lstrip("0") != "1":
            fields = fields | {"batched": False}
        if isinstance(fields, dict) and fields.get("groups") and _lacks_grouped_call(fields):
            fields = fields | {"loop": True}
        if isinstance(fields, dict) and (fields.get("kernel"), fields.get("dtype")) == ("cublas", "tf32"):
            if fields.get("mode", "default") not in ("default", "tf32"):
                raise ValueError("cublas:tf32 is short for cublas:f32 with mode=tf32, so it takes no other mode")
            return fields | {"dtype": "f32", "mode": "tf32"}
        return fields

    @model_validator(mode="after")
    def _check_combination(self) -> Self:
        if self.kernel in OPERATIONS:
            raise ValueError(f"{self.kernel} is not a GEMM: give it to a stream of overlap, as {self.kernel}:256MiB")
        if self.dtype not in self.entry.oldest:
            raise ValueError(f"{self.kernel} has no {self.dtype}; it has {', '.join(self.entry.oldest)}")
        for key in self._special_keys():
            if key not in self.entry.keys_in(self.dtype):
                if key in self.entry.keys:
                    raise ValueError(f"{self.kernel} takes no {key} in {self.dtype}")
                takers = ", ".join(kernel for kernel, entry in KERNELS.items() if key in entry.keys_in(self.dtype))
                raise ValueError(f"{self.kernel} takes no {key}, which is a setting of {takers}")
        if self.out and self.out not in OTHER_OUTPUTS.get(self.dtype, ()):
            pairs = "; ".join(f"{' or '.join(outputs)} for {dtype}" for dtype, outputs in OTHER_OUTPUTS.items())
            raise ValueError(f"out={self.out} does not go with {self.dtype}. It can be {pairs}")
        if self.dtype != "fp8" and (self.fastaccum or self.scaling != "none"):
            raise ValueError("fastaccum and scaling are settings of fp8")
        if self.dtype == "fp8" and self.entry.ours and self.layout != "NT":
            raise ValueError("wgmma reads FP8 only along K, so it takes only the layout NT")
        if self.fastaccum and self.scaling == "block":
            raise ValueError("scaling=block adds each block's product in FP32, so it takes no fastaccum")
        if self.broadcast != "none" and self.batch == 1:
            raise ValueError(f"broadcast={self.broadcast} shares an input among a batch, so it needs batch=2 or more")
        if self.epilogue != "none" and self.dtype in ("i8", "c64", "c128"):
            raise ValueError(f"{self.dtype} takes no epilogue")
        if self.dtype == "i8" and self.beta != int(self.beta):
            raise ValueError("for i8, beta is a whole number")
        if self.compute != "auto" and self.compute not in COMPUTE_TYPES[self.dtype]:
            choices = ", ".join(COMPUTE_TYPES[self.dtype])
            raise ValueError(f"compute={self.compute} does not go with {self.dtype}, which takes {choices}")
        for name, (_, columns, stride) in zip(("lda", "ldb", "ldc"), self.storage, strict=True):
            if stride < columns:
                raise ValueError(f"{name}={stride} is shorter than a stored row of {columns} elements")
        return self

    @model_validator(mode="after")
    def _check_groups(self) -> Self:
        if not self.groups and (self.skew != USUAL_SKEW or self.loop):
            raise ValueError("skew and loop are settings of a grouped GEMM, so they need groups")
        if self.kernel in PEERS and not self.groups:
            raise ValueError(f"{self.kernel} stands for {self.entry.summary}, so it needs groups")
        if self.streams > 1 and not self.loop:
            raise ValueError("streams share the calls of a loop over the groups, so they need loop=yes")
        if self.groups and (self.batch > 1 or self.batched):
            raise ValueError("a GEMM has groups or a batch, and not both")
        if self.groups and self.layout[0] == "T":
            raise ValueError("groups are runs of A's stored rows, so the layout is NT or NN")
        if self.groups and (self.slim or self.blocks):
            raise ValueError("a grouped GEMM has no small-footprint variant, and takes neither slim nor blocks")
        return self

    def _special_keys(self) -> list[str]:
        """The keys that are set, and that not every kernel takes."""
        return [key for key in self.changed_keys() if key not in _SHAPE_KEYS]

    @classmethod
    def split(cls, parts: Sequence[str]) -> tuple[dict[str, Any], Sequence[str]]:
        """The positional fields of a notation's parts, and the parts that are left."""
        if len(parts) < 3:
            raise Refusal("write it as KERNEL:DTYPE:SIZE, for example cublas:f16:4096")
        known_entry(parts[0])
        dtype = DTYPE_SPELLINGS.get(parts[1], parts[1])
        return dict(zip(cls.POSITIONAL, (parts[0], dtype, *parse_size(parts[2])), strict=True)), parts[3:]

    @classmethod
    def parse(cls, notation: str) -> Self:
        with parts_of(notation) as parts:
            fields, options = cls.split(parts)
            return cls(**fields, **read_options(options, cls.notation_keys()))

    def __str__(self) -> str:
        size = str(self.m) if self.m == self.n == self.k else f"{self.m}x{self.n}x{self.k}"
        return ":".join([self.kernel, self.dtype, size, *self.options])

    def on(self, kernel: Kernel, **changes: Any) -> Self | None:
        """The same call in another kernel, without the settings that tune this one. None if that kernel lacks it."""
        tuning = {"mode", "compute", "sms", "blocks", "slim", "workspace", "reduction", "batched", "loop", "streams"}
        try:
            return type(self)(**self.model_dump(exclude=tuning) | {"kernel": kernel} | changes)
        except ValueError:
            return None

    def scaled(self, scale: float) -> Self:
        sizes = {name: max(1, round(getattr(self, name) * scale)) for name in "mnk"}
        return self.replace(**sizes, lda=None, ldb=None, ldc=None)

    def ungrouped(self, **changes: Any) -> Self:
        """The same rows with one B."""
        return self.replace(groups=None, skew=USUAL_SKEW, loop=False, streams=1, **changes)

    def unlimited(self) -> Self:
        """The same kernel with the whole GPU: a baseline never carries a limit that was set for sharing."""
        return self.replace(sms=None, blocks=None, slim=False)

    def confined(self, sms: int | None) -> Self:
        """The GEMM for a green context. cuBLAS and persistent kernels are told how many SMs it has."""
        sized_by_sms = self.dtype in self.entry.persistent or self.slim or self.blocks
        return self.replace(sms=sms) if sms and sized_by_sms and not self.sms else self

    @property
    def entry(self) -> Entry:
        return entry_of(self.kernel)

    @property
    def size_label(self) -> str:
        return f"{self.m}³" if self.m == self.n == self.k else f"{self.m}×{self.n}×{self.k}"

    @property
    def extents(self) -> tuple[float, ...]:
        """The same for GEMMs that do the same arithmetic, whatever their kernels, precisions and layouts."""
        return self.m, self.n, self.k, self.batch, self.groups or 0, self.skew

    @property
    def group_sizes(self) -> tuple[int, ...]:
        """The rows of each group, which may be none. Without groups, all rows are one."""
        return group_sizes(self.m, self.groups or 1, self.skew)

    @property
    def group_ends(self) -> tuple[int, ...]:
        """The row after each group's last: the offsets that torch._grouped_mm takes."""
        return tuple(itertools.accumulate(self.group_sizes))

    def byte_offsets(self, group: int, row: int) -> tuple[int, ...]:
        """Where that row starts in A, that group's matrix in B, and the row in C."""
        elements = row * self.storage[0][2], group * self.batch_strides[1], row * self.storage[2][2]
        return tuple(count * width for count, width in zip(elements, self.widths, strict=True))

    @property
    def filled_groups(self) -> int:
        """Those with rows. The B of any other is never read."""
        return sum(size > 0 for size in self.group_sizes)

    @property
    def precision(self) -> Dtype:
        """The dtype that asks another kernel for the same arithmetic: cuBLAS has two settings that make f32 TF32."""
        in_tf32 = self.dtype == "f32" and (self.mode == "tf32" or self.compute == "32f-fast-tf32")
        return "tf32" if in_tf32 else self.dtype

    @property
    def trades_accuracy(self) -> bool:
        """Whether a cuBLAS setting allows less precision than the dtype has."""
        lossy_mode = self.dtype in ("f32", "c64") and self.mode in ("tf32", "tensor-op")
        return lossy_mode or self.fastaccum or "fast" in self.compute or self.compute.startswith("16f")

    @property
    def allows_tensor_cores(self) -> bool:
        """By its precision: FP32 reaches them only by giving up accuracy."""
        return self.dtype not in ("f32", "c64") or self.trades_accuracy

    @property
    def flop(self) -> int:
        """A complex multiply-add is four real ones."""
        return (8 if self.is_complex else 2) * self.m * self.n * self.k * self.batch

    @property
    def is_complex(self) -> bool:
        return self.dtype in ("c64", "c128")

    @property
    def output_type(self) -> str:
        return self.out or {"i8": "i32", "fp8": "bf16"}.get(self.dtype, self.dtype)

    @property
    def widths(self) -> tuple[int, int, int]:
        """Bytes in an element of A, B and C."""
        output = INPUT_BYTES[self.out] if self.out else OUTPUT_BYTES[self.dtype]
        return INPUT_BYTES[self.dtype], INPUT_BYTES[self.dtype], output

    @property
    def moved_bytes(self) -> int:
        """The least that it reads and writes: each matrix once, and C twice where beta reads it."""
        elements = (self.m * self.k, self.k * self.n, self.m * self.n * (2 if self.beta else 1))
        counts = (1, self.filled_groups, 1) if self.groups else self.matrix_counts
        return sum(map(math.prod, zip(counts, elements, self.widths, strict=True)))

    @property
    def matrix_counts(self) -> tuple[int, int, int]:
        """How many matrices A, B and C each hold."""
        a, b = (1 if self.broadcast in (matrix, "both") else self.batch for matrix in "ab")
        return a, self.groups or b, self.batch

    @property
    def batch_strides(self) -> tuple[int, ...]:
        """Elements of A, B and C from one member of the batch to the next."""
        matrices = zip(self.matrix_counts, self.storage, strict=True)
        return tuple(0 if count < self.batch else rows * stride for count, (rows, _, stride) in matrices)

    @property
    def storage(self) -> tuple[tuple[int, int, int], ...]:
        """Rows, columns and row stride of A, B and C as they lie in memory."""
        a = (self.m, self.k) if self.layout[0] == "N" else (self.k, self.m)
        b = (self.k, self.n) if self.layout[1] == "N" else (self.n, self.k)
        return (*a, self.lda or a[1]), (*b, self.ldb or b[1]), (self.m, self.n, self.ldc or self.n)

    @property
    def scale_layouts(self) -> tuple[ScaleLayout, ScaleLayout]:
        return scale_layouts(self.scaling, self.m, self.n, self.k)

    @property
    def operand_bytes(self) -> tuple[int, ...]:
        """Bytes that A, B and C take over the whole batch, or all groups."""
        return tuple(
            count * rows * stride * width
            for count, (rows, _, stride), width in zip(self.matrix_counts, self.storage, self.widths, strict=True)
        )

    @property
    def cublas_call(self) -> str:
        """The same product in cuBLAS's column-major terms."""
        return f"{self.layout[::-1]}, m={self.n}, n={self.m}, k={self.k}"


def _lacks_grouped_call(fields: dict[str, Any]) -> bool:
    """cublasGemmGroupedBatchedEx has four precisions and nothing of cuBLASLt's, and faults on unaligned addresses."""
    special = fields.get("out") or fields.get("epilogue", "none") != "none" or fields.get("mode") == "no-tensor"
    usual_type = fields.get("dtype") in ("f64", "f32", "tf32", "f16", "bf16")
    shifted = any(str(fields.get(key, 0)) != "0" for key in ("offset", "offsetb", "offsetc"))
    return fields.get("kernel") == "cublas" and (bool(special) or shifted or not usual_type)


def parse_size(text: str) -> tuple[int, int, int]:
    """M, N and K from `4096` or `8192x50257x768`."""
    pieces = [piece.strip() for piece in re.split("[xX×]", text)]
    if len(pieces) not in (1, 3) or not all(re.fullmatch("-?[0-9]{1,18}", piece) for piece in pieces):
        raise Refusal(f"the size {text!r:.40} is neither one whole number nor MxNxK")
    m, n, k = (int(piece) for piece in (pieces * 3)[:3])
    if not (min(m, n, k) >= 1 and max(m, n, k) <= MAX_DIMENSION):
        raise Refusal(f"the size {text} is out of range: M, N and K run from 1 to {MAX_DIMENSION:,}")
    return m, n, k
