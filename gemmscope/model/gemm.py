"""One GEMM, C[M,N] = op(A) @ op(B) in row-major terms, and its notation KERNEL:DTYPE:SIZE[:key=value...]."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import Field, ValidationError, model_validator

from gemmscope.model.base import Frozen, Refusal, explain
from gemmscope.model.registry import INPUT_BYTES, KERNELS, OUTPUT_BYTES, Dtype, Kernel

MAX_DIMENSION = 2**31 - 1
MAX_BATCH = 2**20

Dimension = Annotated[int, Field(ge=1, le=MAX_DIMENSION)]
Layout = Literal["NN", "NT", "TN", "TT"]
Mode = Literal["default", "pedantic", "tf32", "tensor-op", "emulated", "no-tensor"]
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
}

_POSITIONAL = ("kernel", "dtype", "m", "n", "k")
_DTYPE_SPELLINGS = {"fp64": "f64", "fp32": "f32", "fp16": "f16", "int8": "i8"}


class Gemm(Frozen):
    kernel: Kernel
    dtype: Dtype
    m: Dimension
    n: Dimension
    k: Dimension
    layout: Layout = "NT"
    batch: Annotated[int, Field(ge=1, le=MAX_BATCH)] = 1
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
    """The variant of our kernel that leaves room on the SM for another slim kernel."""

    @model_validator(mode="before")
    @classmethod
    def _expand_cublas_tf32(cls, fields: Any) -> Any:
        if isinstance(fields, dict) and (fields.get("kernel"), fields.get("dtype")) == ("cublas", "tf32"):
            if fields.get("mode", "default") not in ("default", "tf32"):
                raise ValueError("cublas:tf32 is short for cublas:f32 with mode=tf32, so it takes no other mode")
            return fields | {"dtype": "f32", "mode": "tf32"}
        return fields

    @model_validator(mode="after")
    def _check_combination(self) -> Self:
        offered = KERNELS[self.kernel].oldest
        if self.dtype not in offered:
            raise ValueError(f"{self.kernel} has no {self.dtype}; it has {', '.join(offered)}")
        if self.kernel != "cublas" and (self.mode != "default" or self.compute != "auto"):
            raise ValueError(f"mode and compute are cuBLAS settings; {self.kernel} takes neither")
        if self.kernel == "cublas" and (self.blocks or self.slim):
            raise ValueError("blocks and slim apply to gemmscope's own kernels, not to cuBLAS")
        if self.compute != "auto" and self.compute not in COMPUTE_TYPES[self.dtype]:
            choices = ", ".join(COMPUTE_TYPES[self.dtype])
            raise ValueError(f"compute={self.compute} does not go with {self.dtype}, which takes {choices}")
        for name, (_, columns, stride) in zip(("lda", "ldb", "ldc"), self.storage, strict=True):
            if stride < columns:
                raise ValueError(f"{name}={stride} is shorter than a stored row of {columns} elements")
        return self

    @classmethod
    def parse(cls, notation: str) -> Self:
        parts = [part.strip() for part in notation.lower().split(":")]
        try:
            if len(parts) < 3:
                raise Refusal("write it as KERNEL:DTYPE:SIZE, for example cublas:f16:4096")
            dtype = _DTYPE_SPELLINGS.get(parts[1], parts[1])
            fields: dict[str, Any] = dict(zip(_POSITIONAL, (parts[0], dtype, *parse_size(parts[2])), strict=True))
            keys = [name for name in cls.model_fields if name not in _POSITIONAL]
            for option in parts[3:]:
                key, _, value = (piece.strip() for piece in option.partition("="))
                if key not in keys:
                    raise Refusal(f"{key!r:.40} is not a key here; the keys are {', '.join(keys)}")
                if key in fields:
                    raise Refusal(f"{key} is given twice")
                fields[key] = value.upper() if key == "layout" else value
            return cls(**fields)
        except (Refusal, ValidationError) as error:
            raise Refusal(f"{notation!r:.80}: {explain(error)}") from None

    def __str__(self) -> str:
        size = str(self.m) if self.m == self.n == self.k else f"{self.m}x{self.n}x{self.k}"
        return ":".join([self.kernel, self.dtype, size, *self.options])

    def replace(self, **changes: Any) -> Self:
        """A validated copy with some fields changed."""
        return type(self)(**(self.model_dump() | changes))

    @property
    def options(self) -> list[str]:
        """Each setting that differs from its default, as key=value."""
        chosen = self.model_dump(exclude_defaults=True, exclude=set(_POSITIONAL))
        return [f"{key}={'yes' if value is True else value}" for key, value in chosen.items()]

    @property
    def size_label(self) -> str:
        return f"{self.m}³" if self.m == self.n == self.k else f"{self.m}×{self.n}×{self.k}"

    @property
    def trades_accuracy(self) -> bool:
        """Whether a cuBLAS setting allows less precision than the dtype has."""
        lossy_mode = self.dtype == "f32" and self.mode in ("tf32", "tensor-op")
        return lossy_mode or "fast" in self.compute or self.compute.startswith("16f")

    @property
    def flop(self) -> int:
        return 2 * self.m * self.n * self.k * self.batch

    @property
    def storage(self) -> tuple[tuple[int, int, int], ...]:
        """Rows, columns and row stride of A, B and C as they lie in memory."""
        a = (self.m, self.k) if self.layout[0] == "N" else (self.k, self.m)
        b = (self.k, self.n) if self.layout[1] == "N" else (self.n, self.k)
        return (*a, self.lda or a[1]), (*b, self.ldb or b[1]), (self.m, self.n, self.ldc or self.n)

    @property
    def operand_bytes(self) -> tuple[int, ...]:
        """Bytes that A, B and C take over the whole batch."""
        widths = (INPUT_BYTES[self.dtype], INPUT_BYTES[self.dtype], OUTPUT_BYTES[self.dtype])
        return tuple(
            self.batch * rows * stride * width for (rows, _, stride), width in zip(self.storage, widths, strict=True)
        )

    @property
    def cublas_call(self) -> str:
        """The same product in cuBLAS's column-major terms."""
        return f"{self.layout[::-1]}, m={self.n}, n={self.m}, k={self.k}"


def parse_size(text: str) -> tuple[int, int, int]:
    """M, N and K from `4096` or `8192x50257x768`."""
    pieces = [piece.strip() for piece in re.split("[xX×]", text)]
    if len(pieces) not in (1, 3) or not all(re.fullmatch("-?[0-9]{1,18}", piece) for piece in pieces):
        raise Refusal(f"the size {text!r:.40} is neither one whole number nor MxNxK")
    m, n, k = (int(piece) for piece in (pieces * 3)[:3])
    if not (min(m, n, k) >= 1 and max(m, n, k) <= MAX_DIMENSION):
        raise Refusal(f"the size {text} is out of range: M, N and K run from 1 to {MAX_DIMENSION:,}")
    return m, n, k
