"""A decode loop: a model that is run once for each new token."""

from collections.abc import Iterator

from gemmscope.core.wording import duration
from gemmscope.program.advise.change import Change
from gemmscope.program.advise.examined import Program, named, places
from gemmscope.program.advise.remedies.remedy import Remedy
from gemmscope.program.advise.replays import Measured

_MOST_ROWS, _SMALLEST_WEIGHT = 128, 2**16
# Of the calls. The prompt's are the rest.
_MOSTLY = 0.7
_SURELY_DECODE, _SHORTEST_PROMPT, _LEAST_IDLE = 4, 4, 0.15


class StaticCache(Remedy):
    key = "static_cache"
    supersedes = ("cuda_graphs", "waits", "host", "compile", "batch", "fused_attention", "pad", "weight_layout")
    needs_nvidia = False

    def changes(self, program: Program, measured: Measured) -> Iterator[Change]:
        batch = _decode_batch(program)
        if not batch or program.account.graphed_share > 0.5 or program.idle_us < _LEAST_IDLE * program.step_us:
            return
        yield Change(
            self.key,
            "decode with a static cache, and a larger batch",
            f"This is a decode loop at batch {batch}: the GPU waits for {duration(program.idle_us)} while the host "
            f"launches {program.account.launches:,.0f} short kernels a step. The key-value cache grows with each "
            "token, so CUDA graphs fail until it has a fixed size. More sequences in a batch cost little more time.",
            "It compiles at the first call, and again for another batch size or a longer cache.",
            program.advice_for(
                PyTorch='With transformers: generate(..., cache_implementation="static"), which compiles the step.',
                other="Allocate the cache at its full length, write into it, and capture one token's step.",
            ),
            where=places(program.of_kind("gemm")),
            at_stake_us=program.idle_us,
            cause="waiting for the host in a decode loop",
            rank_us=0.9 * program.idle_us,
            frees_host=True,
        )


def _decode_batch(program: Program) -> int:
    """0 unless most linear layers get a few rows, and attention reads a cache that is copied as it grows."""
    layers = [call for call in program.called if call.gemm.batch == 1 and call.gemm.n * call.gemm.k >= _SMALLEST_WEIGHT]
    rows: dict[int, int] = {}
    for call in layers:
        rows[call.gemm.m] = rows.get(call.gemm.m, 0) + call.calls
    batch = max(rows, key=rows.__getitem__, default=0)
    if not 0 < batch <= _MOST_ROWS or rows[batch] < _MOSTLY * sum(rows.values()):
        return 0
    # A model that only reads short inputs has few rows too, but no prompt with many more.
    weights = {(call.gemm.n, call.gemm.k) for call in layers}
    prompts = (it.gemm.m for it in program.trace.gemms if (it.gemm.n, it.gemm.k) in weights)
    if batch > _SURELY_DECODE and max(prompts) < _SHORTEST_PROMPT * batch:
        return 0
    step = program.one_step
    trains = (step["kind"] == "optimizer").any() or named(step, "backward|bprop|bwd").any()
    attends = (step["kind"] == "attention").any() or (step["detail"] == "softmax").any()
    return batch if attends and not trains and named(step, r"CatArray|aten::cat\b|concat").any() else 0
