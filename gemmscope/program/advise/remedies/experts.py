"""A loop over the experts of a mixture-of-experts layer, each of which gets another number of tokens."""

import functools
from collections.abc import Iterator

import numpy as np

from gemmscope.core.gemm import Gemm
from gemmscope.core.wording import counted, duration, some_of
from gemmscope.program.advise.change import Change
from gemmscope.program.advise.examined import Program, named, places
from gemmscope.program.advise.remedies.remedy import Remedy
from gemmscope.program.advise.replays import Measured
from gemmscope.program.trace.called import Called

_FEWEST_EXPERTS, _LEAST_SHARE = 4, 0.05
# In a loop over batches of uneven length, the layers of a model repeat one M. An expert repeats it twice at most.
_OFTEN_DIFFERENT = 0.4
_ROUTING = r"index|gather|scatter|nonzero|topk|sort|take"


class GroupedGemm(Remedy):
    key = "grouped_gemm"
    supersedes = ("cuda_graphs", "waits", "host", "compile", "batch", "memory")
    needs_nvidia = False

    def changes(self, program: Program, measured: Measured) -> Iterator[Change]:
        if not (ragged := _ragged(program)):
            return
        step = program.one_step
        own = step[step["gemm"].isin([index for index, call in program.by_index.items() if call.gemm in ragged])]
        # The loop's time is all that lies between its GEMMs, up to the next GEMM or attention of another layer.
        others = step["kind"].isin(("gemm", "attention", "convolution")) & ~step.index.isin(own.index)
        loops = own.groupby(others.cumsum()[own.index])
        span_us = (loops["end"].max() - loops["start"].min()).sum()
        loop_us = float(min(span_us * program.account.step_us / program.account.recorded_us, program.step_us))
        if loop_us < _LEAST_SHARE * program.step_us:
            return
        gemms_us, rows = float(own["us"].sum()), [gemm.m for gemm in ragged if gemm.layout[0] == "N"]
        weights = some_of(f"{max(sizes)}×{min(sizes)}" for sizes in dict.fromkeys(ragged.values()))
        yield Change(
            self.key,
            "run the loop over the experts as one grouped GEMM",
            f"A step runs {counted(len(own), 'GEMM kernel')} on weights of {weights}, with {min(rows):,} to "
            f"{max(rows):,} rows each. They take {duration(gemms_us)}, and the rest of the loop goes to each expert's "
            "gathers, scatters and waits. CUDA graphs do not apply, since the sizes depend on the data.",
            "The experts' weights become one tensor, which changes the checkpoint's keys.",
            program.advice_for(
                PyTorch="Sort the tokens by expert, and call torch._grouped_mm(x, weights, offs=ends), in bf16.",
                JAX="Sort the tokens by expert, and call jax.lax.ragged_dot.",
                other="Sort the tokens by expert, and call cublasGemmGroupedBatchedEx.",
            ),
            where=places(own),
            at_stake_us=loop_us,
            cause="a loop over ragged experts",
            rank_us=0.8 * max(loop_us - gemms_us, 0.2 * loop_us),
            frees_host=True,
        )


def of_fixed_shape(program: Program) -> list[Called]:
    """Without the GEMMs whose sizes follow the data, which no change to the model can set."""
    ragged = _ragged(program) if program.spec.traced else {}
    return [call for call in program.called if call.gemm not in ragged and 2 * call.calls > program.steps]


@functools.lru_cache(maxsize=2)
def _ragged(program: Program) -> dict[Gemm, frozenset[int]]:
    """The experts' GEMMs, forward and backward, each with the sizes of its weight."""
    step = program.one_step
    # An execution may take several kernels.
    firsts = step["gemm"][step["gemm"] != step["gemm"].shift()]
    calls = [program.by_index[index].gemm for index in firsts if index in program.by_index]
    families: dict[tuple[str, int, int], list[int]] = {}
    for gemm in calls:
        if gemm.batch == 1 and gemm.layout[0] == "N":
            families.setdefault((gemm.layout, gemm.n, gemm.k), []).append(gemm.m)
    weights = {
        frozenset((n, k))
        for (_, n, k), rows in families.items()
        if len(set(rows)) >= _FEWEST_EXPERTS and np.mean(np.diff(rows) != 0) >= _OFTEN_DIFFERENT
    }
    if not (weights and named(step, _ROUTING).any()):
        return {}
    return {call.gemm: sizes for call in program.called if (sizes := weight_of(call.gemm)) in weights}


def weight_of(gemm: Gemm) -> frozenset[int]:
    """The sizes of a linear layer's weight, which is the output in the GEMM of its gradient."""
    return frozenset((gemm.n, gemm.k) if gemm.layout[0] == "N" else (gemm.m, gemm.n))
