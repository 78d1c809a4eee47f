"""Which way to run the experts is fastest, and how far that is from what the GPU can do."""

from collections.abc import Callable, Sequence

from gemmscope.core import stats
from gemmscope.core.gemm import Gemm
from gemmscope.core.wording import counted, duration, figures, kernel_name, listed
from gemmscope.questions.experts.spec import ExpertsRun, TimedWay, Way

Clock = Callable[[TimedWay], Sequence[float]]

_CALLS = {"wgmma": "gemmscope.matmul(x, w.mT, offsets=ends)", "torch": "torch._grouped_mm(x, w.mT, ends)"}


def queued(timed: TimedWay) -> Sequence[float]:
    return timed.timing.samples_us


def eager(timed: TimedWay) -> Sequence[float]:
    return timed.eager_us


def name(timed: TimedWay) -> str:
    gemm = timed.timing.gemm
    return {
        "loop": "a loop on one stream",
        "streams": f"a loop on {gemm.streams} streams",
        "padded": "a padded batch",
        "grouped": f"one grouped launch ({_launcher(gemm)})",
        "dense": "a dense GEMM of equal FLOPs",
    }[timed.way]


def _launcher(gemm: Gemm) -> str:
    """By the name that a program would call."""
    return "gemmscope.matmul" if gemm.kernel == "wgmma" and gemm.dtype in ("f16", "bf16") else kernel_name(gemm.kernel)


def ranked(run: ExpertsRun, clock: Clock) -> list[TimedWay]:
    """Fastest first. The dense GEMM is only for comparison."""
    return sorted((timed for timed in run.results if timed.way != "dense"), key=lambda way: stats.median(clock(way)))


def result_of(run: ExpertsRun, way: Way) -> TimedWay | None:
    return next((timed for timed in run.results if timed.way == way), None)


def memory_bound_us(run: ExpertsRun) -> float | None:
    """To move A, C and the B of each expert with rows once, at DRAM's peak."""
    peak = run.conditions.card.memory_gb_per_s
    return run.spec.gemm.moved_bytes / peak / 1000 if peak > 0 else None


def verdict(run: ExpertsRun) -> str:
    if not ranked(run, queued):
        return "None of the ways to run the experts could be timed."
    return " ".join(filter(None, [_fastest(run), _from_python(run), _limit(run)]))


def findings(run: ExpertsRun) -> list[str]:
    """The call to paste, and the rival that was not timed."""
    said = []
    for best in ranked(run, queued)[:1]:
        gemm = best.timing.gemm
        if best.way == "grouped" and gemm.kernel in _CALLS and gemm.dtype in ("f16", "bf16"):
            said += [
                "To use it, with x [M, K] sorted by expert and w [experts, N, K]:",
                "    ends = rows_per_expert.cumsum(0, dtype=torch.int32)",
                f"    y = {_CALLS[gemm.kernel]}",
            ]
    if not run.spec.torch and run.spec.gemm.kernel != "torch" and run.spec.gemm.on("torch"):
        said.append("--torch also times torch._grouped_mm.")
    return said


def _fastest(run: ExpertsRun) -> str:
    best, *others = ranked(run, queued)
    time = duration(stats.median(queued(best)))
    if not others:
        return f"Only {name(best)} could be timed: it takes {time} queued ahead."
    level = [other for other in others if not stats.ratio(queued(other), queued(best)).measurable]
    layer = f"{counted(len(run.spec.gemm.group_sizes), 'expert')} with {counted(run.spec.gemm.m, 'row')} in all"
    head = f"For {layer}, {name(best)} is fastest queued ahead, at {time}"
    if level:
        return f"{head}, with no measurable difference from {listed(map(name, level))}."
    # Where the runner-up is another grouped launch, the lead over the best different way says what grouping gains.
    rivals = [others[0], *[other for other in others if other.way != best.way][:1]]
    leads = (f"{stats.ratio(queued(rival), queued(best)).times} the speed of {name(rival)}" for rival in rivals)
    return f"{head}: {listed(dict.fromkeys(leads))}."


def _from_python(run: ExpertsRun) -> str:
    best, eager_best = ranked(run, queued)[0], ranked(run, eager)[0]
    if (lead := stats.ratio(eager(best), eager(eager_best))).measurable:
        return f"From Python, {name(eager_best)} has {lead.times} its speed."
    loop = result_of(run, "loop")
    if loop is None or loop is best:
        return ""
    lead = stats.ratio(eager(loop), eager(best))
    if not lead.measurable:
        return f"From Python it is no faster than {name(loop)}."
    return f"From Python it has {lead.times} the speed of {name(loop)}."


def _limit(run: ExpertsRun) -> str:
    """Against whichever of the two takes longer, and so leaves less to gain."""
    dense, bound = result_of(run, "dense"), memory_bound_us(run)
    limits = {"the memory bound": bound} if bound else {}
    if dense:
        limits[f"the time of {name(dense)}"] = stats.median(queued(dense))
    if not limits:
        return ""
    nearest = max(limits, key=limits.__getitem__)
    return f"The best time is {figures(stats.median(queued(ranked(run, queued)[0])) / limits[nearest])}× {nearest}."
