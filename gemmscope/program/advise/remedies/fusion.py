"""Kernels that each pass over memory once, and can be fused into fewer."""

from collections.abc import Iterator

import pandas as pd

from gemmscope.core.wording import duration
from gemmscope.program.advise.change import Change
from gemmscope.program.advise.examined import Program, named, places
from gemmscope.program.advise.remedies.remedy import Remedy
from gemmscope.program.advise.replays import Measured

_LEAST_OPTIMIZER, _LEAST_ATTENTION, _LEAST_UNFUSED = 0.03, 0.05, 0.1
# Fewer kernels for each GEMM or convolution leave nothing to fuse with each other.
_FEWEST_UNFUSED = 2


class FusedOptimizer(Remedy):
    key, needs_nvidia = "fused_optimizer", False

    def changes(self, program: Program, measured: Measured) -> Iterator[Change]:
        rows = program.of_kind("optimizer")
        if program.framework != "PyTorch" or rows["detail"].isin(("fused", "compiled")).any():
            return
        rows = rows[rows["detail"] != "clipping"]
        if (stake_us := float(rows["us"].sum())) >= _LEAST_OPTIMIZER * program.step_us:
            yield Change(
                self.key,
                "use a fused optimizer",
                f"The update takes {len(rows) / program.steps:,.0f} kernels a step, which read and write the weights "
                "and their state several times. A fused one does so once.",
                how="fused=True in torch.optim.Adam, AdamW or SGD. For another optimizer, torch.compile its step.",
                where=places(rows),
                at_stake_us=stake_us,
                cause="the optimizer",
                rank_us=0.55 * stake_us,
            )


class Compile(Remedy):
    key, needs_nvidia = "compile", False

    def changes(self, program: Program, measured: Measured) -> Iterator[Change]:
        # XLA has fused what it can.
        if program.framework == "JAX":
            return
        rows = program.of_kind("elementwise", "cast_and_copy", "normalization")
        compiled = (rows["detail"] == "compiled") | named(rows, "^triton_")
        eager = rows[~compiled & (rows["detail"] != "layout_conversion")]
        stake_us, launches = float(eager["us"].sum()), len(eager) / program.steps
        if stake_us < _LEAST_UNFUSED * program.step_us or launches < _FEWEST_UNFUSED or not program.framework:
            return
        why = (
            f"A step has {launches:,.0f} elementwise, cast and normalization kernels, each of which reads and writes "
            "whole tensors. Fused, they pass over memory fewer times."
        )
        action, how, price = "fuse the elementwise kernels", "@cupy.fuse() on each chain of operations.", ""
        if program.framework == "PyTorch":
            action, how = "use torch.compile", "model.compile(), or model = torch.compile(model)."
            price = "The first step compiles, for up to minutes, and new sizes may compile again."
            if compiled.any():
                action = "extend torch.compile to the rest of the step"
                how = "Compile the loss too, and look for graph breaks with TORCH_LOGS=graph_breaks."
        yield Change(
            self.key,
            action,
            why,
            price,
            how,
            where=places(eager),
            at_stake_us=stake_us,
            cause="unfused elementwise, cast and normalization kernels",
            rank_us=0.35 * stake_us,
        )


class FusedAttention(Remedy):
    key, needs_nvidia = "fused_attention", False

    def changes(self, program: Program, measured: Measured) -> Iterator[Change]:
        rows = _spelled_out_attention(program)
        if (stake_us := float(rows["us"].sum())) >= _LEAST_ATTENTION * program.step_us:
            between_us = rows["us"][~rows["gemm"].isin(list(program.by_index))].sum()
            yield Change(
                self.key,
                "use fused attention",
                "Attention runs as batched GEMMs with a softmax between them, so its scores go to memory and back. "
                f"The kernels between the GEMMs take {duration(between_us)}.",
                "The attention weights are no longer at hand.",
                program.advice_for(
                    PyTorch='F.scaled_dot_product_attention, or in transformers attn_implementation="sdpa".',
                    JAX='jax.nn.dot_product_attention(..., implementation="cudnn"), in 16 bits.',
                    other="cuDNN's or FlashAttention's fused kernels.",
                ),
                where=places(rows),
                at_stake_us=stake_us,
                cause="attention that is not fused",
                rank_us=float(between_us),
            )


def _spelled_out_attention(program: Program) -> pd.DataFrame:
    """The kernels of one step from a batched GEMM over a softmax to the next batched GEMM."""
    step = program.one_step
    is_gemm = step["gemm"].isin(list(program.by_index))
    batched = step["gemm"].isin([index for index, call in program.by_index.items() if call.gemm.batch > 1])
    gemms = step.index.to_series().where(is_gemm)
    softmax = (step["detail"] == "softmax") | named(step, "softmax")
    spans = set(zip(gemms.ffill()[softmax].fillna(-1), gemms.bfill()[softmax].fillna(-1), strict=True))
    inside = pd.Series(False, step.index)
    for first, last in spans:
        if min(first, last) >= 0 and batched[int(first)] and batched[int(last)]:
            inside.loc[int(first) : int(last)] = True
    return step[inside]
