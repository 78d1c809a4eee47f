"""Many small GEMMs as one batch, and a batch as one large GEMM."""

from collections.abc import Iterator
from dataclasses import replace

from gemmscope.core import stats
from gemmscope.core.gemm import Gemm
from gemmscope.core.wording import listed
from gemmscope.program.advise.change import Change
from gemmscope.program.advise.examined import LEAST_SHARE, Program, places
from gemmscope.program.advise.remedies.remedy import Remedy
from gemmscope.program.advise.remedies.replayed import GemmRemedy, Option
from gemmscope.program.advise.replays import TOLERANCE, Measured, Saving
from gemmscope.program.trace.called import Called
from gemmscope.program.trace.spec import shares_an_input

# Larger GEMMs fill the GPU by themselves.
_SMALL_FLOP, _SMALL_BYTES = 2**30, 2**23
_FEWEST_BATCHED, _LARGEST_BATCH, _MOST_FOLDED = 8, 256, 8
_MOST_LAUNCHES = 0.5


class Batch(GemmRemedy):
    key, usual_gain = "batch", 0.8

    def least_us(self, program: Program, whole_us: float) -> float:
        """Batching also saves launches, which the GPU's time does not show."""
        return LEAST_SHARE * (whole_us - program.idle_us if program.host_bound else whole_us)

    def changes(self, program: Program, measured: Measured) -> Iterator[Change]:
        for change in super().changes(program, measured):
            share = len(program.rows_of(set(change.gemms))) / len(program.work) if program.host_bound else 0
            if share > _MOST_LAUNCHES:
                yield replace(change, frees_host=True, rank_us=0.75 * program.account.idle["launches"])
            else:
                yield change

    def variant(self, call: Called, program: Program) -> Gemm | None:
        gemm = call.gemm
        small = gemm.flop <= _SMALL_FLOP and gemm.moved_bytes <= _SMALL_BYTES
        if not small or gemm.batch > 1 or gemm.dtype == "fp8" or call.in_a_row < _FEWEST_BATCHED:
            return None
        # A batched call adds a bias as baddbmm does.
        beta = 1 if "bias" in gemm.epilogue else gemm.beta
        return gemm.replace(batch=min(call.in_a_row, _LARGEST_BATCH), epilogue="none", beta=beta)

    def explain(self, option: Option, saving: Saving, program: Program) -> Change:
        batches = listed(map(str, sorted({gemm.batch for gemm in option.variants.values()})[-3:]))
        why = f"Each alone leaves most of the GPU idle. One call can do {batches} of them, which also saves launches."
        price = "Only calls that do not depend on each other can be batched, which a trace cannot tell."
        how = program.advice_for(
            PyTorch="Stack the operands, and call torch.bmm.",
            JAX="jax.vmap.",
            CuPy="Stack the operands, and call cupy.matmul.",
            other="cublasGemmStridedBatchedEx.",
        )
        return Change(self.key, "batch the small GEMMs that run in a row", why, price, how, cause="small GEMMs")


class SharedOperand(Remedy):
    """The one GEMM is set against the trace itself, since an older run's replay shares no operand."""

    key = "shared_operand"

    def gemms_to_replay(self, program: Program) -> Iterator[tuple[Gemm, ...]]:
        return ((gemm,) for call in _sharing(program) for gemm in _folded(call.gemm))

    def changes(self, program: Program, measured: Measured) -> Iterator[Change]:
        if not (called := _sharing(program)):
            return
        change = Change(
            self.key,
            "multiply the batch that shares an operand as one GEMM",
            "Every member of the batch has the same A or B, so the members can be the rows of one large GEMM.",
            "The other operand must lie in memory as one matrix, or be copied, which is not counted.",
            program.advice_for(
                PyTorch="Reshape the batched operand to two dimensions, and do not expand the shared one.",
                other="Make one call whose M or N is that of the whole batch.",
            ),
            gemms=tuple(call.gemm for call in called),
            where=places(program.rows_of({call.gemm for call in called})),
            at_stake_us=program.at_stake_us(called),
            cause="batched GEMMs that share an operand",
            rank_us=0.3 * program.weight_us(called),
        )
        savings = [saved_us for call in called if (saved_us := _saved_us(call, measured)) is not None]
        if not savings:
            yield change
        elif (saved_us := sum(savings) / program.steps) >= LEAST_SHARE * program.step_us:
            yield replace(change, evidence="replay", saved_us=saved_us, rank_us=saved_us)


def _sharing(program: Program) -> list[Called]:
    called = [call for call in program.called if shares_an_input(call.gemm, call.remarks)][:_MOST_FOLDED]
    return called if program.weight_us(called) >= LEAST_SHARE * program.step_us else []


def _folded(gemm: Gemm) -> tuple[Gemm, ...]:
    """An older run does not tell which operand is shared. The larger one is, wherever there is much to gain."""
    alone = {"batch": 1, "broadcast": "none", "lda": None, "ldb": None, "ldc": None, "workspace": None}
    by_rows = gemm.on("cublas", **alone, mode=gemm.mode, compute=gemm.compute, m=gemm.m * gemm.batch)
    by_columns = gemm.on("cublas", **alone, mode=gemm.mode, compute=gemm.compute, n=gemm.n * gemm.batch)
    guessed = [by_rows if gemm.m <= gemm.n else None, by_columns if gemm.n <= gemm.m else None]
    return tuple(filter(None, {"a": [by_columns], "b": [by_rows]}.get(gemm.broadcast, guessed)))


def _saved_us(call: Called, measured: Measured) -> float | None:
    """By the slowest of its replays. A gain within what a replay may differ from a trace counts as none."""
    timings = [timing for gemm in _folded(call.gemm) if (timing := measured.timing(gemm))]
    if not (timings and call.traced_us):
        return None
    one_us = max(stats.median(samples) for it in timings for samples in (it.samples_us, it.other_l2_us) if samples)
    return call.calls * (call.traced_us - one_us) if one_us < (1 - TOLERANCE) * call.traced_us else 0.0
