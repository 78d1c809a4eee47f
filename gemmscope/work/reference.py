"""The check of a GEMM's result: all of C must be written, and sampled elements must match an FP64 reference."""

import math
import os
from typing import NamedTuple

import cupy
import numpy as np

from gemmscope.core.base import MeasurementError
from gemmscope.core.gemm import Gemm
from gemmscope.gpu.loader import load_kernel
from gemmscope.work import elements
from gemmscope.work.accuracy import apply_epilogue, group_of, sampled_elements, tolerance


class Call(NamedTuple):
    a: cupy.ndarray
    b: cupy.ndarray
    c: cupy.ndarray
    earlier_c: np.ndarray | None
    """The sampled elements before the call, where beta reads them."""
    bias: cupy.ndarray | None
    scales: list[cupy.ndarray] | None


def verify(gemm: Gemm, call: Call) -> float:
    """The relative error over the sampled elements. Raises MeasurementError, saying where, if C is wrong."""
    _require_written(gemm, call.c)
    places = sampled_elements(gemm)
    exact, terms = _expected(gemm, call, places)
    found = sampled_c(gemm, call.c)
    deviation, size = (np.abs(values).astype(np.float64) for values in (found - exact, exact))
    # The floor keeps a product that underflows f16 from counting as wrong.
    errors = deviation / np.maximum(np.maximum(size, terms), 2**-14)
    allowed = tolerance(gemm, tf32_forced=os.environ.get("NVIDIA_TF32_OVERRIDE", "0") != "0")
    wrong, worst = places[~(errors <= allowed)], np.argmax(errors)
    if len(wrong):
        expected = (complex if gemm.is_complex else float)(exact[worst])
        rows, columns = (f"{indices.min()} to {indices.max()}" for indices in wrong.T[1:])
        like_tf32 = gemm.dtype == "f32" and errors[worst] <= tolerance(gemm.on("cublas", mode="tf32") or gemm)
        raise MeasurementError(
            f"wrong result: an element is off by {errors[worst]:.2g}, where rounding explains {allowed:.2g}. "
            f"{_element(gemm, *places[worst])} is {found[worst]:.6g} and should be {expected:.6g}. "
            f"{len(wrong):,} of {len(places):,} checked elements are wrong, in rows {rows} and columns {columns}"
            + (". TF32 rounds like this: if the kernel uses it, declare and measure it as tf32" if like_tf32 else "")
        )
    return float(np.linalg.norm(deviation) / (np.linalg.norm(size) or 1))


def sampled_c(gemm: Gemm, c: cupy.ndarray) -> np.ndarray:
    batch, row, column = sampled_elements(gemm).T
    places = (batch * gemm.m + row) * gemm.storage[2][2] + column
    if gemm.is_complex:
        return elements.gather(c, gemm.dtype, np.column_stack([2 * places, 2 * places + 1])) @ [1, 1j]
    return elements.gather(c, gemm.output_type, places)


def _element(gemm: Gemm, batch: int, row: int, column: int) -> str:
    return f"C[{batch}, {row}, {column}]" if gemm.batch > 1 else f"C[{row}, {column}]"


def _require_written(gemm: Gemm, c: cupy.ndarray) -> None:
    parts = 2 if gemm.is_complex else 1
    found = cupy.asarray(np.array([0, 2**63, 0], np.uint64))
    shape = (np.int64(extent) for extent in (gemm.batch * gemm.m, parts * gemm.n, parts * gemm.storage[2][2]))
    elements.over_the_gpu("gemmscope_find_unwritten", c, *shape, elements.code(gemm.output_type), found)
    count, *ends = found.get().tolist()
    if count:
        first, last = (_element(gemm, *np.unravel_index(end // parts, (gemm.batch, gemm.m, gemm.n))) for end in ends)
        raise MeasurementError(
            f"wrong result: {math.ceil(count / parts):,} elements of C are unwritten or not finite, "
            f"the first at {first} and the last at {last}"
        )


def _expected(gemm: Gemm, call: Call, places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each element's value in extended precision, and the size that its rounding errors scale with."""
    column = places[:, 2]
    if gemm.is_complex:
        (rr, ri, ir, ii), sizes = zip(*(_dot(gemm, call, places, i, j) for i in (0, 1) for j in (0, 1)), strict=True)
        exact, terms = (rr - ii) + 1j * (ri + ir), np.linalg.norm(sizes, axis=0)
    else:
        exact, terms = _dot(gemm, call, places)
    if call.earlier_c is not None:
        exact, terms = exact + gemm.beta * call.earlier_c, np.hypot(terms, np.abs(gemm.beta * call.earlier_c))
    if call.bias is not None:
        bias = elements.gather(call.bias, elements.bias_type(gemm), column)
        exact, terms = exact + bias, np.hypot(terms, bias)
    return apply_epilogue(gemm, exact), terms


def _dot(gemm: Gemm, call: Call, places: np.ndarray, a_part: int = 0, b_part: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """Rows of A times columns of B, and the root of the summed squared products. Part 1 is the imaginary one."""
    batch, row, column = places.T
    parts = 2 if gemm.is_complex else 1
    (_, _, lda), (_, _, ldb), _ = gemm.storage
    a_row_step, a_k_step = (lda, 1) if gemm.layout[0] == "N" else (1, lda)
    b_k_step, b_column_step = (ldb, 1) if gemm.layout[1] == "N" else (1, ldb)
    a_starts = parts * (batch * gemm.batch_strides[0] + row * a_row_step) + a_part
    group = group_of(gemm, row)
    b_starts = parts * ((batch + group) * gemm.batch_strides[1] + column * b_column_step) + b_part
    of_a, of_b = gemm.scale_layouts
    a_factors = row // of_a.lines_per_factor * of_a.line_step
    b_factors = group * of_b.size + column // of_b.lines_per_factor * of_b.line_step
    starts = cupy.asarray(np.column_stack([a_starts, b_starts, a_factors, b_factors]), order="C")
    results = cupy.empty((len(places), 3), np.float64)
    steps = (np.int64(step) for step in (gemm.k, parts * a_k_step, parts * b_k_step))
    scales = (*(call.scales or [np.uint64(0)] * 2), np.int64(of_a.k_step), np.int64(of_b.k_step))
    arguments = (call.a, call.b, *steps, elements.code(gemm.dtype), *scales, starts, results)
    load_kernel("support/check.cu", "gemmscope_reference")((len(places),), (32,), arguments)
    high, low, terms = results.get().T
    return high.astype(np.longdouble) + low, terms
