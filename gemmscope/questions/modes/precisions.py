"""Every precision that one product can be computed in, from FP64 down to FP8, and their names."""

import math
from typing import Any

from gemmscope.core.gemm import Gemm
from gemmscope.core.matrices import Matrices
from gemmscope.core.registry import Capability, why_unavailable
from gemmscope.core.wording import precision_name

_SIXTEEN_BITS: tuple[dict[str, Any], ...] = ({}, {"out": "f32"}, {"reduction": "full"})
# Without a workspace cuBLAS cannot split K, which is the usual reason for a row's bits to change with the batch.
_NO_SPLIT_K = {"workspace": 0}
_SETTINGS: tuple[dict[str, Any], ...] = (
    {"dtype": "f64"},
    {"dtype": "f32"},
    {"dtype": "f32", "kernel": "hybrid"},
    {"dtype": "f32", "mode": "tf32"},
    *({"dtype": "f16"} | keys for keys in (*_SIXTEEN_BITS, {"compute": "16f"})),
    *({"dtype": "bf16"} | keys for keys in _SIXTEEN_BITS),
    *({"dtype": "fp8", "scaling": scaling} for scaling in ("block", "row", "tensor")),
    {"dtype": "fp8", "scaling": "tensor", "fastaccum": True},
    {"dtype": "fp8"},
    *({"dtype": dtype} | _NO_SPLIT_K for dtype in ("f64", "f32", "tf32", "f16", "bf16")),
    *({"dtype": dtype, "out": "f32"} | _NO_SPLIT_K for dtype in ("f16", "bf16")),
    *({"dtype": "fp8", "scaling": scaling} | _NO_SPLIT_K for scaling in ("block", "row")),
)


def settings(matrices: Matrices) -> tuple[Gemm, ...]:
    """All in the layout of a linear layer, which is the only one that FP8 takes."""
    return tuple(
        Gemm.model_validate({"kernel": "cublas"} | _sizes(matrices, setting) | setting) for setting in _SETTINGS
    )


def unavailable(gemm: Gemm, capability: Capability) -> str | None:
    return why_unavailable(gemm.kernel, "tf32" if gemm.mode == "tf32" else gemm.dtype, capability)


def _sizes(matrices: Matrices, setting: dict[str, Any]) -> dict[str, int]:
    """cuBLAS takes FP8 only in certain sizes, so a program would pad to them."""
    rows, side = 4 if setting.get("scaling") == "block" else 1, 16 if setting["dtype"] == "fp8" else 1
    multiples = {"m": rows, "n": side, "k": side}
    return {axis: multiple * math.ceil(getattr(matrices, axis) / multiple) for axis, multiple in multiples.items()}


def name(gemm: Gemm) -> str:
    """Such as `BF16, FP32 output` or `FP8 by row`."""
    precision = "hybrid" if gemm.kernel == "hybrid" else precision_name(gemm)
    if gemm.dtype == "fp8":
        precision += " unscaled" if gemm.scaling == "none" else f" by {gemm.scaling}"
    remarks = {
        "FP32 output": gemm.out == "f32",
        "full reduction": gemm.reduction == "full",
        "FP16 accumulators": gemm.compute == "16f",
        "fast accumulation": gemm.fastaccum,
        "no workspace": gemm.workspace == 0,
    }
    return ", ".join([precision, *(remark for remark, applies in remarks.items() if applies)])
