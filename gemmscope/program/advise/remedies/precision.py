"""Faster number formats: TF32, bf16, FP8, and FP32 by way of the tensor cores."""

from collections.abc import Iterator
from dataclasses import replace

import pandas as pd

from gemmscope.core.gemm import Gemm
from gemmscope.core.wording import duration
from gemmscope.library.plan import HYBRID_FASTER_ON, LARGE_HYBRID_K, LARGE_HYBRID_TERMS
from gemmscope.program.advise.change import Change
from gemmscope.program.advise.examined import Program, named
from gemmscope.program.advise.remedies.replayed import GemmRemedy, Option
from gemmscope.program.advise.replays import Measured, Saving
from gemmscope.program.shapes import padding
from gemmscope.program.trace.called import Called

_PRODUCTS = ("gemm", "attention", "convolution")
_AROUND_PRODUCTS = ("elementwise", "cast_and_copy", "normalization")
_LEAST_LEAD = 0.05
# Below this size the casts to FP8 take about what the GEMM saves.
_LEAST_FP8_SIDE = 2048
# With fewer rows or columns, hybrid leaves the product to the CUDA cores.
_LEAST_HYBRID_SIDE = 64
# Casts take part of what 16 bits save in the GEMMs.
_AFTER_CASTS = 0.85


class Tf32(GemmRemedy):
    key, usual_gain = "tf32", 0.8

    def variant(self, call: Called, program: Program) -> Gemm | None:
        return call.gemm.replace(mode="tf32", compute="auto") if _on_cuda_cores(call.gemm) else None

    def explain(self, option: Option, saving: Saving, program: Program) -> Change:
        why = "FP32 runs on the CUDA cores, and TF32 on the tensor cores."
        if not all(padding.is_aligned(call.gemm) for call in option.variants):
            why += " Some have unaligned rows, which costs TF32 more, so run advise again afterwards."
        how = program.advice_for(
            PyTorch='torch.set_float32_matmul_precision("high").',
            JAX='jax.config.update("jax_default_matmul_precision", "tensorfloat32").',
            CuPy="Set the environment variable CUPY_TF32=1.",
            other="cublasSetMathMode(handle, CUBLAS_TF32_TENSOR_OP_MATH).",
        )
        price = accuracy = "The inputs are rounded to 10 bits of mantissa."
        if saving.pairs:
            price, accuracy = f"A {_error_change(saving)}.", f"The price is a {_error_change(saving)}."
        action = "allow TF32 for the FP32 GEMMs"
        return Change(self.key, action, why, price, how, cause="FP32 GEMMs on the CUDA cores", accuracy=accuracy)


class Hybrid(GemmRemedy):
    key, usual_gain = "hybrid", 0.6

    def suits(self, program: Program) -> bool:
        is_faster = program.card is None or program.card.capability in HYBRID_FASTER_ON
        return super().suits(program) and is_faster and program.framework != "JAX"

    def variant(self, call: Called, program: Program) -> Gemm | None:
        """For the calls that use_hybrid takes."""
        gemm = call.gemm
        is_large = gemm.k >= LARGE_HYBRID_K and gemm.flop >= 2 * LARGE_HYBRID_TERMS
        is_taken = is_large and min(gemm.m, gemm.n) >= _LEAST_HYBRID_SIDE
        return gemm.on("hybrid", epilogue="none", beta=0) if is_taken and _on_cuda_cores(gemm) else None

    def explain(self, option: Option, saving: Saving, program: Program) -> Change:
        why = "It builds FP32 products from FP16 ones on the tensor cores, for those who cannot take TF32's error."
        how = program.advice_for(
            PyTorch="gemmscope.use_hybrid(), once, with TF32 left off. It covers the backward pass.",
            other="Call gemmscope.matmul(a, b) from Python in place of each GEMM.",
        )
        price = f"A {_error_change(saving)}. " if saving.pairs else ""
        price += "Values that span more than FP16's range fall back to the CUDA cores, and gain nothing."
        action = "keep FP32's accuracy with gemmscope's hybrid kernel"
        return Change(self.key, action, why, price, how, cause="FP32 GEMMs on the CUDA cores")


class Bf16(GemmRemedy):
    key, usual_gain = "bf16", 0.5

    def suits(self, program: Program) -> bool:
        return super().suits(program) and not _is_a_narrow_model(program) and program.runs(_A_BF16_GEMM)

    def variant(self, call: Called, program: Program) -> Gemm | None:
        """Unaligned rows need padding first."""
        return gemm if (gemm := _in_bf16(call.gemm)) and padding.is_aligned(gemm) else None

    def explain(self, option: Option, saving: Saving, program: Program) -> Change:
        why = "bf16 has twice TF32's rate on the tensor cores, and half the bytes."
        change = self._words(program, why)
        return change if program.is_a_model else replace(change, condition="where 3 digits are enough")

    def changes(self, program: Program, measured: Measured) -> Iterator[Change]:
        """The replays cover the GEMMs. In a model the rest of the FP32 work gains too, which only a trial measures."""
        of_gemms = next(super().changes(program, measured), None)
        if not program.is_a_model:
            yield from filter(None, [of_gemms])
            return
        wide = program.work[program.work["precision"] == "f32"]
        products_us = wide["us"][wide["kind"].isin(("attention", "convolution"))].sum()
        rest_us = products_us + wide["us"][wide["kind"].isin(_AROUND_PRODUCTS)].sum()
        rest_rank_us = 0.2 * rest_us
        if of_gemms and of_gemms.rank_us >= rest_rank_us:
            rest = f" Not measured: the casts, and the gain on {duration(rest_us)} of other FP32 kernels."
            detail = of_gemms.detail + (rest if rest_us >= _LEAST_LEAD * program.step_us else "")
            yield replace(of_gemms, detail=detail, rank_us=_AFTER_CASTS * of_gemms.rank_us + rest_rank_us)
        elif (products_us + (of_gemms.at_stake_us if of_gemms else 0)) >= _LEAST_LEAD * program.step_us:
            why = "The model runs in FP32. bf16 has twice TF32's rate on the tensor cores, and halves what the other "
            why += "kernels read and write."
            yield replace(
                self._words(program, why),
                at_stake_us=rest_us + (of_gemms.at_stake_us if of_gemms else 0),
                cause="kernels in FP32",
                rank_us=rest_rank_us + (of_gemms.rank_us if of_gemms else 0),
            )

    def _words(self, program: Program, why: str) -> Change:
        how = program.advice_for(
            PyTorch='Run the forward pass under torch.autocast("cuda", torch.bfloat16).',
            JAX="Give the layers dtype=jnp.bfloat16, and keep the parameters in FP32.",
            other="Keep the operands in bf16.",
        )
        action = "use bf16 autocast" if program.framework == "PyTorch" else "run the FP32 GEMMs in bf16"
        # A replay's error starts from inputs that are rounded already, so it would understate the price.
        price = "The inputs are rounded to 7 bits of mantissa."
        return Change(self.key, action, why, price, how, cause="FP32 GEMMs", accuracy=price)


class Fp32Islands(GemmRemedy):
    """FP32 layers in a 16-bit model. The casts and elementwise kernels around their GEMMs often cost more."""

    key, usual_gain, needs_trace = "fp32_islands", 0.8, True

    def suits(self, program: Program) -> bool:
        return super().suits(program) and _is_a_narrow_model(program)

    def variant(self, call: Called, program: Program) -> Gemm | None:
        return _in_bf16(call.gemm)

    def explain(self, option: Option, saving: Saving, program: Program) -> Change:
        how = program.advice_for(
            PyTorch="Cast those modules with .bfloat16(). For peft's adapters: "
            "get_peft_model(..., autocast_adapter_dtype=False).",
            other="Give those layers the model's type.",
        )
        price = "Their weights and updates have 7 bits of mantissa: check the loss."
        return Change(
            self.key,
            "cast the FP32 layers to 16 bits",
            "The rest of the model runs in 16 bits.",
            price,
            how,
            cause="FP32 GEMMs in a 16-bit model",
        )

    def changes(self, program: Program, measured: Measured) -> Iterator[Change]:
        of_gemms, around_us = list(super().changes(program, measured)), _around_fp32_gemms(program.one_step)["us"].sum()
        if around_us < _LEAST_LEAD * program.step_us:
            yield from (replace(change, rank_us=_AFTER_CASTS * change.rank_us) for change in of_gemms)
            return
        # The casts are at stake even where the GEMMs themselves gain nothing.
        for change in of_gemms or super().changes(program, measured._replace(replays={})):
            detail = (
                f"The rest of the model runs in 16 bits. These FP32 GEMMs take {duration(change.at_stake_us)}, and "
                f"the casts and FP32 elementwise kernels next to them {duration(around_us)}."
            )
            if change.saved_us:
                detail += f" In replays the GEMMs alone save {duration(change.saved_us)}."
            yield replace(
                change,
                detail=detail,
                evidence="none",
                saved_us=None,
                at_stake_us=change.at_stake_us + around_us,
                cause="FP32 layers in a 16-bit model, with their casts",
                rank_us=change.rank_us + 0.7 * around_us,
            )


class Fp8(GemmRemedy):
    key = "fp8"

    def variant(self, call: Called, program: Program) -> Gemm | None:
        gemm, sizes = call.gemm, padding.sizes_of(call.gemm)
        if gemm.dtype not in ("f16", "bf16") or gemm.batch > 1 or min(sizes) < _LEAST_FP8_SIDE:
            return None
        if any(size % 16 for size in sizes) or not padding.is_aligned(gemm):
            return None
        # Hopper's FP8 kernels take no other layout, so the cast also transposes.
        problem = gemm.model_dump(include={"m", "n", "k", "groups", "skew"})
        return Gemm(kernel="cublas", dtype="fp8", scaling="tensor", **problem)

    def explain(self, option: Option, saving: Saving, program: Program) -> Change:
        why = "FP8 has twice the rate of 16 bits on the tensor cores."
        how = program.advice_for(
            PyTorch="torchao's float8 layers under torch.compile, which fuses the casts, or Transformer Engine.",
            other="Transformer Engine, or cuBLASLt with scaled E4M3 inputs.",
        )
        accuracy = "The inputs are rounded to 3 bits of mantissa."
        price = f"{accuracy} Casts that are not fused can take more than the saving."
        action = "run the large layers in FP8"
        return Change(self.key, action, why, price, how, condition="less the casts to FP8", accuracy=accuracy)


_A_BF16_GEMM = Gemm.parse("cublas:bf16:4096")


def _on_cuda_cores(gemm: Gemm) -> bool:
    return gemm.dtype == "f32" and not gemm.trades_accuracy and "emulated" not in gemm.mode + gemm.compute


def _in_bf16(gemm: Gemm) -> Gemm | None:
    return gemm.on("cublas", dtype="bf16") if gemm.dtype == "f32" else None


def _is_a_narrow_model(program: Program) -> bool:
    """Whether most of its arithmetic has 16 bits or fewer. FP32 does at most half as much in the same time."""
    if not program.is_a_model:
        return False
    rows = program.of_kind(*_PRODUCTS)
    slow = (rows["precision"] == "f32") & (rows["answer"] == "no")
    narrow_us, wide_us = (rows["us"][rows["precision"] == precision].sum() for precision in ("narrow", "f32"))
    return bool(narrow_us > (wide_us - rows["us"][slow].sum()) / 2 + rows["us"][slow].sum() / 10)


def _around_fp32_gemms(step: pd.DataFrame) -> pd.DataFrame:
    """The casts and FP32 elementwise kernels between an FP32 GEMM and the product before or after it."""
    products = step["precision"].where(step["kind"].isin(_PRODUCTS))
    beside = (products.ffill() == "f32") | (products.bfill() == "f32")
    in_fp32 = (step["kind"] == "elementwise") & (step["precision"] == "f32")
    return step[beside & (in_fp32 | (step["detail"] == "cast") | named(step, r"unrolled_\w+<\S*direct_copy"))]


def _error_change(saving: Saving) -> str:
    before = max(replay.replayed.timing.error for replay, _ in saving.pairs)
    after = max(timing.error for _, timing in saving.pairs)
    return f"relative error of {after:.1e} in place of {before:.1e}, on random inputs"
