"""Other ways to call the same linear layer: its weight transposed, and its bias inside or outside the GEMM."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import pandas as pd

from gemmscope.core import peaks
from gemmscope.core.gemm import Gemm
from gemmscope.core.wording import duration
from gemmscope.program.advise.change import Change
from gemmscope.program.advise.examined import LEAST_SHARE, Program, named, places
from gemmscope.program.advise.remedies.experts import of_fixed_shape, weight_of
from gemmscope.program.advise.remedies.remedy import Remedy
from gemmscope.program.advise.remedies.replayed import GemmRemedy, Option
from gemmscope.program.advise.replays import Measured, Saving
from gemmscope.program.shapes import padding
from gemmscope.program.trace.called import Called
from gemmscope.program.trace.spec import SAME_INPUTS

_MOST_TRIED, _LEAST_SHARE = 6, 0.03
# Of the roofline. A GEMM above this has no room for another kernel to gain.
_NEAR_THE_LIMIT = 0.6
# A broadcast add reads and writes C, at about half of DRAM's peak.
_PASSES_OF_AN_ADD = 4


class WeightLayout(GemmRemedy):
    key = "weight_layout"

    def choices(self, program: Program) -> Iterator[Sequence[Option]]:
        """The weight's layout changes the GEMMs of the backward pass too."""
        called = [call for call in of_fixed_shape(program) if call.gemm.batch == 1 and call.gemm.dtype not in _ONLY_NT]
        called = [call for call in called if SAME_INPUTS not in call.remarks]
        slow = (call.gemm for call in _slow(program) if call in called and call.gemm.layout[0] == "N")
        for sizes in list(dict.fromkeys(map(weight_of, slow)))[:_MOST_TRIED]:
            variants = {call: _transposed(call.gemm) for call in called if weight_of(call.gemm) == sizes}
            yield [Option(variants, f"store the {max(sizes)}×{min(sizes)} weights transposed")]

    def explain(self, option: Option, saving: Saving, program: Program) -> Change:
        how = program.advice_for(
            PyTorch="Once, before the optimizer is made: weight.data = weight.data.T.contiguous().T.",
            other="Transpose the matrix once, and change the call's transpose flag.",
        )
        return Change(self.key, option.action, "cuBLAS has a faster kernel for the other layout of B.", how=how)


class UnfuseBias(GemmRemedy):
    """cuBLASLt has fewer kernels with an epilogue than without."""

    key = "unfuse_bias"

    def choices(self, program: Program) -> Iterator[Sequence[Option]]:
        slow = [call for call in _slow(program) if call.gemm.epilogue == "bias"][:_MOST_TRIED]
        return ([Option({call: call.gemm.replace(epilogue="none", workspace=None)})] for call in slow)

    def changes(self, program: Program, measured: Measured) -> Iterator[Change]:
        if not (program.card and program.card.memory_gb_per_s > 0):
            return
        calls = {call.gemm: call.calls / program.steps for call in program.called}
        for change in super().changes(program, measured):
            (gemm,) = change.gemms
            add_us = calls[gemm] * _PASSES_OF_AN_ADD * gemm.operand_bytes[2] / program.card.memory_gb_per_s / 1000
            if (change.saved_us or 0) > 2 * add_us:
                yield change

    def explain(self, option: Option, saving: Saving, program: Program) -> Change:
        why = "cuBLASLt picks a slower kernel for this GEMM with the bias than without."
        how = program.advice_for(PyTorch="F.linear(x, weight) + bias.", other="Leave the epilogue out.")
        return Change(self.key, "add the bias after the GEMM", why, how=how, condition="less the add")


class FuseBias(Remedy):
    key = "fuse_bias"

    def gemms_to_replay(self, program: Program) -> Iterator[tuple[Gemm, ...]]:
        return ((call.gemm, _with_bias(call.gemm)) for call in _bias_adds(program))

    def changes(self, program: Program, measured: Measured) -> Iterator[Change]:
        if not (adds := _bias_adds(program)):
            return
        rows = pd.concat(adds.values())
        adds_us = float(rows["us"].sum())
        change = Change(
            self.key,
            "add the bias in the GEMM",
            f"A kernel of its own adds a vector to each result, which takes {duration(adds_us)}. cuBLASLt's epilogue "
            "does that before the result is written.",
            how="F.linear(x, weight, bias) on a contiguous x, or torch.addmm, in place of x @ weight + bias.",
            gemms=tuple(call.gemm for call in adds),
            where=places(rows),
            at_stake_us=adds_us,
            cause="adding biases",
            rank_us=0.8 * adds_us,
            condition="" if (rows["inputs"] != "").all() else "if those adds are biases",
        )
        saving = measured.saving({call: _with_bias(call.gemm) for call in adds})
        saved_us = saving.saved_us + sum(adds[replay.call]["us"].sum() for replay, _ in saving.pairs)
        if not saving.pairs:
            yield change
        elif saved_us > max(saving.noise_us, LEAST_SHARE * program.step_us):
            yield replace(change, evidence="replay", saved_us=float(saved_us), rank_us=float(saved_us))


_ONLY_NT = ("fp8", "i8")


def _slow(program: Program) -> list[Called]:
    """The costly, aligned GEMMs that are far from the roofline, or may be."""
    costly = (it for it in of_fixed_shape(program) if program.weight_us([it]) >= _LEAST_SHARE * program.step_us)
    return [call for call in costly if padding.is_aligned(call.gemm) and not _is_near_the_limit(call, program)]


def _is_near_the_limit(call: Called, program: Program) -> bool:
    gemm, card = call.gemm, program.card
    if not (card and call.traced_us and card.memory_gb_per_s > 0):
        return False
    peak = peaks.peak_tflops(card, gemm, tensor=gemm.allows_tensor_cores)
    least_us = max(gemm.flop / peak / 1e6 if peak else 0, gemm.moved_bytes / card.memory_gb_per_s / 1000)
    return least_us >= _NEAR_THE_LIMIT * call.traced_us


def _transposed(gemm: Gemm) -> Gemm:
    if gemm.layout[0] == "T":
        return gemm.replace(m=gemm.n, n=gemm.m, lda=None, ldb=None, ldc=None, workspace=None)
    return gemm.replace(layout="NN" if gemm.layout == "NT" else "NT", ldb=None, workspace=None)


def _with_bias(gemm: Gemm) -> Gemm:
    return gemm.replace(epilogue="bias", workspace=None)


def _bias_adds(program: Program) -> dict[Called, pd.DataFrame]:
    """The broadcast adds that directly follow each plain GEMM. PyTorch vectorizes an add of equal shapes."""
    step = program.one_step
    step = step.assign(after=step["gemm"].shift(fill_value=-1))
    broadcast = named(step, r"native::elementwise_kernel<.*CUDAFunctor_add") & (step["phase"] != "backward")
    found = {}
    adds = step[broadcast & step["after"].isin(list(program.by_index))]
    for index in adds["after"].unique():
        call, rows = program.by_index[index], adds[adds["after"] == index]
        gemm = call.gemm
        rows = rows[(rows["inputs"] == "") | rows["inputs"].astype(str).str.contains(rf" (?:1×)*{gemm.n}(?:,|$)")]
        is_plain = (gemm.batch, gemm.epilogue, gemm.beta) == (1, "none", 0) and gemm.dtype in ("f16", "bf16", "f32")
        if is_plain and len(rows):
            found[call] = rows
    adds_us = sum(rows["us"].sum() for rows in found.values())
    return found if adds_us >= _LEAST_SHARE * program.step_us else {}
