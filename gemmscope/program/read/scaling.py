"""A call's FP8 scale factors as the scaling that replays them."""

from gemmscope.core.scales import Scaling

# What one factor of an input covers, by its number in PyTorch's ScalingType and by its name in cuBLASLt's log.
BY_TORCH_NUMBER = {"0": "tensor", "1": "row", "2": "1×16", "3": "1×32", "4": "1×128", "5": "128×128"}
BY_CUBLASLT_MODE = {"SCALAR_32F": "tensor", "OUTER_VEC_32F": "row", "VEC16_UE4M3": "1×16", "VEC32_UE8M0": "1×32"}
BY_CUBLASLT_MODE |= {"VEC128_32F": "1×128", "BLK128x128_32F": "128×128"}

_REPLAYED: dict[Scaling, tuple[str, str]] = {
    "tensor": ("tensor", "tensor"),
    "row": ("row", "row"),
    "block": ("1×128", "128×128"),
}


def scaling_of(a: str, b: str, remarks: list[str]) -> Scaling:
    """The nearest to factors that cover so much of A and of B, in row-major terms. Any difference is remarked."""
    nearest: Scaling = "tensor"
    if {a, b} <= {"1×128", "128×128"}:
        nearest = "block"
    elif "row" in (a, b):
        nearest = "row"
    if (a, b) != _REPLAYED[nearest]:
        remarks.append(f"Scaling of A by {a:.30} and of B by {b:.30} is measured as scaling={nearest}")
    return nearest
