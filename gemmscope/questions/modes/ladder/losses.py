"""Overflow, and values that were flushed to zero, in words."""

from collections.abc import Callable, Sequence

from gemmscope.core.wording import counted, figures, listed
from gemmscope.questions.modes.ladder.outcomes import Outcome


def overflowed(outcome: Outcome) -> str:
    """Such as `3 values of A`. An input that overflows takes the product with it, so then only it is named."""
    inputs = zip("AB", outcome.accuracy.inputs or (), strict=False)
    found = [f"{counted(losses.overflowed, 'value')} of {letter}" for letter, losses in inputs if losses.overflowed]
    if found:
        return listed(found)
    return f"{counted(outcome.accuracy.not_finite, 'element')} of the product" if outcome.overflows else ""


def flushed_shares(outcome: Outcome) -> dict[str, float]:
    """Of A's and B's values that were not zero, and of the product's elements."""
    accuracy = outcome.accuracy
    inputs = zip("AB", accuracy.inputs or (), strict=False)
    shares = {letter: losses.flushed / max(1, losses.nonzero) for letter, losses in inputs}
    return shares | {"the product": accuracy.flushed / (outcome.gemm.m * outcome.gemm.n)}


def flushed(outcome: Outcome) -> str:
    """Such as `0.2% of A and 31% of B`."""
    found = [f"{_percent(share)} of {where}" for where, share in flushed_shares(outcome).items() if share]
    return listed(found) if found else ""


def overflow_sentences(found: Sequence[Outcome], most: int | None = None) -> list[str]:
    """After the `most` first, one more sentence names the others."""
    losses = [*_by(found, overflowed).items()]
    said = [f"{_doing(names, 'overflows', 'overflow')} on {what}." for what, names in losses[:most]]
    others = [name for _, names in losses[len(said) :] for name in names]
    return [*said, f"{_doing(others, 'overflows', 'overflow')} too."] if others else said


def flush_sentences(found: Sequence[Outcome]) -> list[str]:
    return [f"{_doing(names, 'flushes', 'flush')} {what} to zero." for what, names in _by(found, flushed).items()]


def _doing(names: Sequence[str], singular: str, plural: str) -> str:
    return f"{listed(map(in_a_sentence, names))} {plural if len(names) > 1 else singular}"


def _by(found: Sequence[Outcome], loss: Callable[[Outcome], str]) -> dict[str, list[str]]:
    """Each loss and who suffers it. A precision stands for its variants where the plain one has the same."""
    names: dict[str, list[str]] = {}
    for outcome in filter(loss, found):
        earlier = names.setdefault(loss(outcome), [])
        if outcome.name.partition(",")[0] not in earlier:
            earlier.append(outcome.name)
    return names


def in_a_sentence(name: str) -> str:
    return name.replace(", ", " with ", 1).replace(", ", " and ")


def _percent(share: float) -> str:
    if share < 0.0001:
        return "under 0.01%"
    return f"{100 * share:.2g}%" if share < 0.99 else "all" if share == 1 else f"{figures(min(99.9, 100 * share))}%"
