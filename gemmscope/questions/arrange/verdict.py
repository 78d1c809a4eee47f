"""The ways to run a pair, ranked, and the one to use."""

import shlex
from typing import NamedTuple

from gemmscope.core import stats
from gemmscope.core.gemm import Gemm
from gemmscope.core.stream import launch_order
from gemmscope.core.wording import kernel_name, series_name, streams_name
from gemmscope.questions.arrange.spec import ArrangeRun, Heat, Pair, Trial
from gemmscope.questions.overlap.verdict import gains, is_launch_bound, launch_bound_advice


class Ranked(NamedTuple):
    way: str
    trial: Trial
    speedup: stats.Ratio
    """Over the fastest kernels back to back, in the same heat."""
    over_asked: stats.Ratio
    together: bool

    @property
    def words(self) -> str:
        """For a reader. `way` is the CSV's value."""
        a, b = self.trial.streams
        if self.trial.granted_sms:
            return "SM partitions of {} and {}".format(*self.trial.granted_sms)
        if not self.together:
            return self.way
        names = [series_name(stream.work.unlimited()) for stream in (a, b)]
        names = names if names[0] != names[1] else ["stream A", "stream B"]
        if "high" in (a.priority, b.priority):
            return f"high priority for {names[b.priority == 'high']}"
        return (
            f"{'small-footprint' if _is_slim(self.trial) else 'plain streams'}, {names[launch_order((a, b))[0]]} first"
        )

    @property
    def kernels(self) -> str:
        return " + ".join(series_name(stream.work.unlimited()) for stream in self.trial.streams)

    @property
    def kernel_names(self) -> str:
        """Without their precisions and settings, which all ways have in common."""
        return " + ".join(kernel_name(stream.kernel) for stream in self.trial.streams)

    @property
    def command(self) -> str:
        """`overlap` runs the streams both together and back to back."""
        return shlex.join(["gemmscope", "overlap", *map(str, self.trial.streams)])


def tried(run: ArrangeRun) -> list[Ranked]:
    """In the order of trying, which is from the simplest to set up to the hardest."""
    # The final's baselines are those that the verdict's two ratios come from.
    surest = _final_heat(run) or run.results[0]
    baselines = {trial.streams: trial for trial in (surest.asked, surest.fastest)}
    found = [_ranked(surest, trial, together=False) for trial in baselines.values()]
    return found + [_ranked(heat, trial) for heat in run.results if heat.stage != "final" for trial in heat.trials]


def ranking(run: ArrangeRun) -> list[Ranked]:
    return sorted(tried(run), key=lambda way: -way.speedup.value)


def finalist(run: ArrangeRun) -> Pair:
    """The simplest way to run them together that the fastest did not beat by more than its own noise."""
    together = [way for way in tried(run) if way.together]
    # By the cautious end of each interval, so that a noisy way does not win by luck.
    surest = max(way.speedup.value - way.speedup.noise for way in together)
    return next(way for way in together if way.speedup.value >= surest).trial.streams


def final(run: ArrangeRun) -> Ranked | None:
    """The finalist measured afresh: the best of many noisy figures is too good on average."""
    heat = _final_heat(run)
    return _ranked(heat, heat.trials[0]) if heat else None


def speedup_eager(run: ArrangeRun) -> stats.Ratio | None:
    """The finalist's over the fastest kernels back to back, both from a plain Python loop."""
    if (heat := _final_heat(run)) and heat.fastest.eager_us and heat.trials[0].eager_us:
        return stats.ratio(heat.fastest.eager_us, heat.trials[0].eager_us)
    return None


def winner(run: ArrangeRun) -> Ranked | None:
    """None until the final has been measured."""
    fresh = final(run)
    if fresh is None or gains(fresh.speedup):
        return fresh
    return _ranked(run.results[-1], run.results[-1].fastest, together=False)


def verdict(run: ArrangeRun) -> str:
    return f"{_advice(run)} The work is {streams_name(run.results[0].asked.streams)}."


def _advice(run: ArrangeRun) -> str:
    best, fresh = winner(run), final(run)
    if best is None or fresh is None:
        return f"No winner yet: the best of the {len(tried(run))} arrangements tried has not been measured again."
    first = run.results[0]
    same_kernels = first.asked.streams == first.fastest.streams
    if not best.together:
        own = "" if same_kernels else f", which is {best.over_asked} the speed of your kernels"
        return (
            f"Run {best.kernels} back to back on one stream{own}. "
            f"The best arrangement on two streams ({fresh.words}) reaches only {fresh.speedup} that speed."
        )
    gain = f"{best.speedup} the speed of running back to back"
    if not same_kernels:
        gain = (
            f"{best.over_asked} the speed of your kernels back to back, and {best.speedup} that of the fastest kernels"
        )
    eager = speedup_eager(run)
    which = "it" if same_kernels else "the latter"
    advice = f" {launch_bound_advice(eager, which)}" if eager and is_launch_bound(best.speedup, eager) else ""
    swapped = "" if best.kernels == tried(run)[0].kernels else " instead,"
    return f"Run {best.kernels}{swapped} on two streams ({best.words}): {gain}.{advice}"


def _final_heat(run: ArrangeRun) -> Heat | None:
    return next((heat for heat in run.results if heat.stage == "final"), None)


def _is_slim(trial: Trial) -> bool:
    return isinstance(work := trial.streams[0].work, Gemm) and work.slim


def _ranked(heat: Heat, trial: Trial, *, together: bool = True) -> Ranked:
    speedups = (stats.ratio(baseline.samples_us, trial.samples_us) for baseline in (heat.fastest, heat.asked))
    return Ranked(_way(trial) if together else "back to back", trial, next(speedups), next(speedups), together)


def _way(trial: Trial) -> str:
    if trial.granted_sms:
        return "green contexts of {} and {} SMs".format(*trial.granted_sms)
    for name, stream in zip("AB", trial.streams, strict=True):
        if stream.priority == "high":
            return f"high priority for {name}"
    kind = "slim kernels" if _is_slim(trial) else "plain streams"
    return f"{kind}, {'AB'[launch_order(trial.streams)[0]]} first"
