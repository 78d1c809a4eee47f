"""The arithmetic of a step, from its GEMMs' sizes and its operators' shapes."""

import re
from typing import NamedTuple

import numpy as np
import pandas as pd

from gemmscope.core import peaks
from gemmscope.core.conditions import Card
from gemmscope.program.account.kinds import PRODUCTS
from gemmscope.program.trace.frames import launches
from gemmscope.program.trace.gemm_calls import is_helper
from gemmscope.program.trace.spec import NO_GEMM, Trace

# For each type, the tensor cores that could run it: their column in the table of peaks, and their name.
_UNITS = {"f16": ("f16_tensor", "FP16"), "bf16": ("f16_tensor", "BF16"), "i8": ("i8_tensor", "INT8")}
_UNITS |= dict.fromkeys(("f32", "c64"), ("tf32_tensor", "TF32")) | {"fp8": ("fp8_tensor", "FP8")}
_UNITS |= dict.fromkeys(("f64", "c128"), ("f64_tensor", "FP64"))


class Peak(NamedTuple):
    tflops: float
    precision: str


def with_arithmetic(trace: Trace, work: pd.DataFrame, steps: int) -> pd.DataFrame:
    """Adds `calls` and `flop`, each a row's part of one step's, `dtype`, and `rated`: whether its FLOPs are known."""
    counts = (work["step"] >= 0).to_numpy() / steps
    is_product = work["kind"].isin(PRODUCTS)
    has_flop = (work["flop"] > 0) & is_product
    by_operator = has_flop.groupby([work["operator"], work["inputs"]]).transform("any") & is_product
    # cuDNN may run a convolution as a GEMM, and the operator then covers all its kernels.
    by_gemm = (work["gemm"] != NO_GEMM) & ~(by_operator & (work["kind"] != "gemm"))
    gemm = work["gemm"].to_numpy()
    calls = np.where(by_gemm, _calls_per_launch(trace, work), has_flop) * counts
    gemm_flop = np.array([*(float(traced.gemm.flop) for traced in trace.gemms), 0])[gemm]
    gemm_dtype = np.array([*(traced.gemm.dtype for traced in trace.gemms), ""], dtype=object)[gemm]
    dtypes = {inputs: re.split("[ ,]", inputs)[0] for inputs in work["inputs"].unique()}
    return work.assign(
        calls=calls,
        flop=calls * np.where(by_gemm, gemm_flop, work["flop"]),
        dtype=np.where(by_gemm, gemm_dtype, work["inputs"].map(dtypes)),
        rated=by_gemm | by_operator,
    )


def peak(card: Card, work: pd.DataFrame) -> Peak | None:
    """Of the tensor cores, in the precision of most of the arithmetic. None where the GPU's clock is unknown."""
    by_type = work.groupby("dtype")["flop"].sum()
    if not card.memory_gb_per_s or not by_type.any():
        return None
    unit, precision = _UNITS.get(str(by_type.idxmax()), ("", ""))
    rate = peaks.flop_per_clock(card, unit)
    return Peak(peaks.card_tflops(card, rate), precision) if rate else None


def _calls_per_launch(trace: Trace, work: pd.DataFrame) -> np.ndarray:
    """A call may launch several products, and helpers such as split-K's reduction."""
    helps = np.array([*(is_helper(function.name) for function in trace.functions), True])
    every = launches(trace)
    products = np.bincount(every["gemm"][~helps[every["function"]]] + 1, minlength=len(trace.gemms) + 1)[1:]
    per_call = np.maximum(np.round(products / np.array([traced.executions for traced in trace.gemms], int)), 1)
    return np.asarray(~helps[work["function"]] / np.r_[per_call, 1][work["gemm"]])
