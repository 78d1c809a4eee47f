"""Which kinds of work exist, in which precisions, and which GPUs run them.

A new kind is a module in gemmscope/work/ and its line in KERNELS or OPERATIONS.
"""

from dataclasses import dataclass
from typing import Annotated, Literal, get_args

from pydantic import StringConstraints

Kernel = Annotated[str, StringConstraints(pattern=r"^[a-z_][a-z0-9_]*$", max_length=64)]
"""A name from the tables below, or that of a function in the user's file."""
Dtype = Literal["f64", "f32", "tf32", "f16", "bf16", "i8", "fp8", "c64", "c128"]
Capability = tuple[int, int]

_PRECISIONS: dict[Dtype, tuple[str, ...]] = {
    "f64": ("fp64", "float64", "double", "64f", "d"),
    "f32": ("fp32", "float32", "float", "single", "32f", "s"),
    "tf32": ("tfloat32", "tensorfloat32"),
    "f16": ("fp16", "float16", "half", "16f", "h"),
    "bf16": ("bfloat16", "bfloat", "16bf"),
    "i8": ("int8", "s8", "8i", "signedchar"),
    "c64": ("complex64", "complexfloat", "cfloat", "c32f", "cf32", "f32c"),
    "c128": ("complex128", "complexdouble", "cdouble", "c64f", "cf64", "f64c"),
    "fp8": ("f8", "float8", "e4m3", "f8e4m3", "fp8e4m3", "float8e4m3", "float8e4m3fn", "8fe4m3"),
}
DTYPE_SPELLINGS = {alias: dtype for dtype, aliases in _PRECISIONS.items() for alias in (dtype, *aliases)}

INPUT_BYTES: dict[Dtype, int] = {"f64": 8, "f32": 4, "tf32": 4, "f16": 2, "bf16": 2, "i8": 1, "fp8": 1}
INPUT_BYTES |= {"c64": 8, "c128": 16}
OUTPUT_BYTES: dict[Dtype, int] = INPUT_BYTES | {"i8": 4, "fp8": 2}

_OFFSETS = ("offset", "offsetb", "offsetc")
_GROUPS = ("groups", "skew")


@dataclass(frozen=True)
class Entry:
    summary: str
    oldest: dict[Dtype, Capability]
    """For each precision, the oldest compute capability that runs it."""
    only_on: Capability | None = None
    """Set where the instructions exist on one architecture alone."""
    module: str = "own"
    """The module of gemmscope.work whose `prepare` makes it ready to launch."""
    keys: tuple[str, ...] = ("sms", "blocks", "slim", *_OFFSETS)
    """The keys of the notation that it takes, beyond layout, batch and the leading dimensions."""
    fp8_keys: tuple[str, ...] = ()
    """Those in fp8, where they differ."""
    persistent: tuple[Dtype, ...] = ()
    """The precisions in which it may size its grid by the number of SMs, which an SM partition must then tell it."""
    cuda_cores_only: bool = False
    f16_products: int = 0
    """How many FP16 products on the tensor cores make one of its own, where it computes that way."""
    rough_share: float = 1
    """Of a tuned kernel's speed, for guessing whether work is quick."""

    @property
    def ours(self) -> bool:
        """One of gemmscope's own GEMM kernels, which can write in-kernel timestamps."""
        return self.module == "own"

    def keys_in(self, dtype: Dtype | None) -> tuple[str, ...]:
        return self.fp8_keys if dtype == "fp8" and self.fp8_keys else self.keys


_CUBLAS_KEYS = ("mode", "compute", "sms", "beta", "out", "epilogue", "workspace", "fastaccum", "scaling", "reduction")

# Our tensor-core kernels stand fastest first.
KERNELS: dict[Kernel, Entry] = {
    "wgmma": Entry(
        "tensor cores through TMA and wgmma",
        {"f16": (9, 0), "bf16": (9, 0), "fp8": (9, 0)},
        only_on=(9, 0),
        keys=("sms", "blocks", "slim", *_OFFSETS, *_GROUPS),
        fp8_keys=("sms", "blocks", "out", "scaling", *_OFFSETS, *_GROUPS),
        persistent=get_args(Dtype),
    ),
    "mma": Entry(
        "tensor cores through mma.sync",
        {"f16": (8, 0), "bf16": (8, 0), "tf32": (8, 0), "f64": (8, 0)},
        persistent=("f64",),
    ),
    "wmma": Entry("tensor cores through the WMMA intrinsics", {"f16": (7, 0), "bf16": (8, 0)}),
    "hybrid": Entry(
        "FP32 from FP16 products on tensor cores, added on CUDA cores",
        {"f32": (8, 0)},
        keys=("sms", *_OFFSETS),
        persistent=get_args(Dtype),
        f16_products=3,
    ),
    "simt": Entry("CUDA cores only", {"f32": (7, 0), "f64": (7, 0)}, cuda_cores_only=True),
    "naive": Entry(
        "a thread for each element, with nothing reused",
        {"f32": (7, 0), "f64": (7, 0)},
        keys=("sms", *_OFFSETS),
        cuda_cores_only=True,
        rough_share=0.012,
    ),
    "cublas": Entry(
        "NVIDIA's library",
        dict.fromkeys(get_args(Dtype), (7, 0)) | {"tf32": (8, 0), "bf16": (8, 0), "fp8": (8, 9)},
        module="cublas",
        keys=(*_CUBLAS_KEYS, "broadcast", "batched", *_OFFSETS, *_GROUPS, "loop", "streams"),
        persistent=get_args(Dtype),
    ),
}
OWN_KERNELS = tuple(kernel for kernel, entry in KERNELS.items() if entry.ours)

# Another library's kernel for one kind of GEMM. No list of kernels offers it.
PEERS: dict[Kernel, Entry] = {
    "torch": Entry("torch._grouped_mm", {"bf16": (9, 0)}, module="torch_groups", keys=_GROUPS),
}

# Work that is not a GEMM, and whose size is in bytes.
OPERATIONS: dict[Kernel, Entry] = {
    "h2d": Entry("a copy from host to device", {}, module="copies", keys=("host",)),
    "d2h": Entry("a copy from device to host", {}, module="copies", keys=("host",)),
    "d2d": Entry("a copy within the device", {}, module="copies", keys=()),
    "elementwise": Entry("a memory-bound kernel that reads one array and writes another", {}, module="axpb", keys=()),
}

USER = Entry(
    "a function of yours", dict.fromkeys(get_args(Dtype), (7, 0)), module="user", keys=("out", *_OFFSETS, *_GROUPS)
)


def entry_of(kernel: Kernel) -> Entry:
    return KERNELS.get(kernel) or PEERS.get(kernel) or OPERATIONS.get(kernel, USER)


def why_unavailable(kernel: Kernel, dtype: Dtype, capability: Capability) -> str | None:
    """Why a GPU cannot run this kernel, or None if it can."""
    entry = entry_of(kernel)
    gpu = "this GPU has {}.{}".format(*capability)
    if entry.only_on and capability != entry.only_on:
        return "{} needs compute capability {}.{} exactly; {}".format(kernel, *entry.only_on, gpu)
    if capability < entry.oldest[dtype]:
        return "{} {} needs compute capability {}.{} or newer; {}".format(kernel, dtype, *entry.oldest[dtype], gpu)
    return None


def fastest_tensor_kernel(dtype: Dtype, capability: Capability) -> Kernel:
    """The fastest of our tensor-core kernels that the GPU runs; cuBLAS where it runs none."""
    for kernel, entry in KERNELS.items():
        plain_tensor = entry.ours and not (entry.cuda_cores_only or entry.f16_products)
        if plain_tensor and dtype in entry.oldest and not why_unavailable(kernel, dtype, capability):
            return kernel
    return "cublas"


def fastest_kernel(dtype: Dtype, capability: Capability) -> Kernel:
    """The fastest of ours at that precision's full accuracy."""
    if dtype == "f32":
        return "simt" if why_unavailable("hybrid", dtype, capability) else "hybrid"
    if (kernel := fastest_tensor_kernel(dtype, capability)) != "cublas":
        return kernel
    # Where the GPU has no bf16 at all, wmma gives the reason.
    return "simt" if dtype == "f64" else "wmma"
