"""A comparison in words: PASS or FAIL, and why."""

import math
from collections.abc import Iterable

from gemmscope.core import stats
from gemmscope.core.wording import counted, duration, gpu_name, listed, shortened
from gemmscope.questions.compare.verdict import Comparison, Difference

_MOST_NAMED = 3


def verdict(comparison: Comparison) -> str:
    a, b = (gpu_name(run.conditions.card) for run in (comparison.a, comparison.b))
    baseline, subject = (f"A ({a})", f"B ({b})") if a != b else ("A", "B")
    worse, better, overall = comparison.having("worse"), comparison.having("better"), comparison.overall
    total = counted(len(comparison.differences), "point")
    if step := comparison.step:
        return _of_steps(comparison, step, baseline, subject)
    if not comparison.passes:
        sentences = [f"FAIL: {subject} {listed(shortfalls(comparison, baseline))}."]
    elif better:
        sentences = [f"PASS: {subject} is nowhere worse than {baseline}, and better at {len(better):,} of {total}."]
    elif overall and overall.outcome == "better":
        sentences = [f"PASS: {subject} is nowhere worse than {baseline}, and {-overall.loss:.1%} better overall."]
    else:
        sentences = [f"PASS: {subject} shows no measurable difference from {baseline} at {total}."]
    builds = [run.conditions.versions.get("gemmscope") for run in (comparison.a, comparison.b)]
    if (worse or better) and all(builds) and builds[0] != builds[1]:
        first_build, second_build = (shortened(str(build), 20) for build in builds)
        sentences.append(
            f"A is from gemmscope {first_build} and B from {second_build}: "
            "a change in gemmscope's own kernels may come from the code, not the GPU."
        )
    for kind, found in (("loss", worse), ("gain", better)):
        for first in found[:1]:
            sentences.append(f"The largest {kind} is {_move(first)} in {first.unit}, for {shortened(first.label, 90)}.")
    unmatched = {"A": len(comparison.missing) - len(comparison.lacking), "B": comparison.only_in_b}
    sentences += [f"Only {run} has {counted(count, 'further point')}." for run, count in unmatched.items() if count]
    return " ".join(sentences)


def _of_steps(comparison: Comparison, step: Difference, baseline: str, subject: str) -> str:
    before, after = (duration(1000 * stats.median(samples)) for samples in (step.a, step.b))
    how = {"better": "shorter", "worse": "longer"}.get(step.outcome)
    change = f"{abs(step.change):.0%} {how}" if how else "no measurable difference"
    result = "PASS" if comparison.passes else "FAIL"
    sentences = [f"{result}: a step takes {before} in {baseline} and {after} in {subject}, {change}."]
    parts = [part for part in comparison.differences if part.role == "part" and part.outcome != "inside the noise"]
    moves = {part.x: stats.median(part.b) - stats.median(part.a) for part in parts}
    largest = sorted((kind for kind in moves if abs(moves[kind]) >= 0.01 * step.a[0]), key=lambda k: -abs(moves[k]))
    if largest:
        named = (f"{kind} {'+' if moves[kind] > 0 else '−'}{duration(1000 * abs(moves[kind]))}" for kind in largest[:4])
        sentences.append(f"By kind: {listed(named)}.")
    if not comparison.passes and step.outcome != "worse":
        sentences.append(f"{subject} {listed(shortfalls(comparison, baseline))}.")
    return " ".join(sentences)


def shortfalls(comparison: Comparison, baseline: str) -> list[str]:
    """Why B fails, each to follow its name in a sentence."""
    found = []
    if comparison.worse_overall and (overall := comparison.overall):
        found.append(f"is {overall.loss:.1%} slower than {baseline} overall")
    if worse := comparison.having("worse"):
        points = f"at {len(worse):,} of {counted(len(comparison.differences), 'point')}"
        found.append(f"is worse {points}" if found else f"is worse than {baseline} {points}")
    if not comparison.b.complete:
        found.append("is unfinished")
    if comparison.ending:
        found.append(f"traced a program that failed ({comparison.ending})")
    if failures := comparison.failures:
        subjects = _named(failure.subject for failure in failures)
        found.append(f"has {counted(len(failures), 'failed measurement')} ({subjects})")
    if lacking := comparison.lacking:
        found.append(
            f"lacks {counted(len(lacking), 'point')} of {baseline} ({_named(point.label for point in lacking)})"
        )
    return found


def overall_change(comparison: Comparison) -> str:
    overall = comparison.overall
    return f"{abs(overall.loss):.1%} {'slower' if overall.loss > 0 else 'faster'}" if overall else ""


def _named(names: Iterable[str]) -> str:
    distinct = [shortened(name, 70) for name in dict.fromkeys(names)]
    return "; ".join(distinct[:_MOST_NAMED]) + ("; …" if len(distinct) > _MOST_NAMED else "")


def _move(point: Difference) -> str:
    """In words, since a gain may be a fall."""
    if not math.isfinite(point.change):
        return "a change from zero"
    return f"a {'rise' if point.change > 0 else 'fall'} of {abs(point.change):.1%} ± {point.noise:.1%}"
