"""Whether a row keeps its bits and what that costs, in words and as a chart."""

import itertools
from collections.abc import Sequence

import plotly.graph_objects as go

from gemmscope.core import stats
from gemmscope.core.wording import counted, figures, listed, shape_of, some_of
from gemmscope.present.frame import finish, lines, text
from gemmscope.present.style import GREEN, ORANGE
from gemmscope.questions.modes.ladder.bits import RUNS
from gemmscope.questions.modes.ladder.losses import in_a_sentence
from gemmscope.questions.modes.ladder.outcomes import (
    SLOWEST_LEVEL,
    SMALL_BATCH,
    Outcome,
    keeper,
    named,
    outcomes,
    shown,
    within,
)
from gemmscope.questions.modes.spec import Bits, ModesRun


def across_batches(bits: Bits) -> str:
    """For a table: `same`, or the batch sizes from which a row has other bits."""
    if bits.changes:
        return f"change at M = {some_of((str(rows) for _, rows in bits.changes), 4)}"
    return "change with the row's place" if bits.when_moved else "same"


def subject(run: ModesRun, found: Sequence[Outcome]) -> Outcome | None:
    """The setting whose bits the summary speaks of: the chosen one, or else the commonest."""
    chosen = within(found, run.spec.tolerance)
    candidates = (chosen, named(found, "BF16"), named(found, "FP16"), *found)
    return next((outcome for outcome in candidates if outcome and outcome.bits and not outcome.overflows), None)


def sentences(found: Sequence[Outcome], outcome: Outcome) -> str:
    bits, name = outcome.bits, in_a_sentence(outcome.name)
    assert bits
    if outcome.keeps_bits:
        sizes = f"{bits.batches[0].rows} to {bits.batches[-1].rows:,}"
        return f"In {name} a row has the same bits from run to run, and at each M tried from {sizes}."
    if bits.between_runs:
        when = "from run to run"
    elif len(bits.changes) == 1:
        when = "between M = {} and {}".format(*bits.changes[0])
    else:
        when = f"at {len(bits.changes)} batch sizes" if bits.changes else "with its place in the batch"
    said = f"In {name} a row's bits change {when}"
    if other := keeper(found, outcome):
        return f"{said}; {in_a_sentence(other.name)} keeps them, {_cost(other, outcome)}."
    return f"{said}, and no setting as accurate keeps them{_by_padding(outcome)}."


def time_ratios(other: Outcome, outcome: Outcome) -> dict[int, stats.Ratio]:
    """By M, the time of `other` over that of `outcome`. In the small batch, FP8's is without quantizing."""
    ratios = {outcome.gemm.m: outcome.speed_over(other)}
    if other.small_batch and outcome.small_batch:
        ratios[SMALL_BATCH] = stats.ratio(other.small_batch.samples_us, outcome.small_batch.samples_us)
    return ratios


def _cost(other: Outcome, outcome: Outcome) -> str:
    ratios = time_ratios(other, outcome)
    if not any(ratio.measurable or ratio.value > SLOWEST_LEVEL for ratio in ratios.values()):
        return f"in the same time at M = {listed(map(str, ratios))}"
    (rows, first), *small = ratios.items()
    return "".join([f"in {first.times} the time at M = {rows}", *(f" and {it.times} at M = {m}" for m, it in small)])


def _by_padding(outcome: Outcome) -> str:
    """One shape always runs one kernel. That helps unless the other rows, or the row's place, reach its bits."""
    bits = outcome.bits
    if not bits or bits.between_runs or bits.when_moved or outcome.gemm.scaling == "tensor":
        return ""
    # No batch is smaller than one row, and no row was moved in it.
    if outcome.gemm.m == 1:
        return ""
    said = f". Padding every batch to {counted(outcome.padded.m, 'row')} does"
    if not outcome.small_batch:
        return said
    ratio = stats.ratio(outcome.timing.samples_us, outcome.small_batch.samples_us)
    return f"{said}, and a batch of {SMALL_BATCH} then takes {figures(ratio.value)}× as long"


def verdict(run: ModesRun) -> str:
    found = outcomes(run)
    tried = [outcome for outcome in shown(found) if outcome.bits]
    unsteady = [in_a_sentence(outcome.name) for outcome in tried if outcome.bits and outcome.bits.between_runs]
    runs = f"{some_of(unsteady)} gave other bits" if unsteady else "every setting gave the same bits"
    keeping = sum(outcome.keeps_bits for outcome in tried)
    said = f"From run to run, {runs}. At other batch sizes, {keeping} of {len(tried)} kept their bits."
    return f"{said} {sentences(found, chosen)}" if (chosen := subject(run, found)) else said


def chart(run: ModesRun, cautions: Sequence[str]) -> go.Figure:
    found = outcomes(run)
    rows = [(outcome, outcome.bits) for outcome in shown(found) if outcome.bits]
    sizes = sorted({batch.rows for _, bits in rows for batch in bits.batches})
    figure = go.Figure()
    kinds = {"The same bits at every size": GREEN, "The bits change at each gap": ORANGE}
    spans: list[list[tuple[int, int, int, str]]] = [[] for _ in kinds]
    for row, (outcome, bits) in enumerate(rows):
        results = itertools.accumulate(bool(batch.changed) for batch in bits.batches)
        for number, group in itertools.groupby(zip(results, bits.batches, strict=True), lambda pair: pair[0]):
            batches = [batch for _, batch in group]
            first, last = batches[0], batches[-1]
            changed = f"{counted(first.changed, 'element')} changed from the size before" if number else ""
            hover = lines(f"{outcome.name}: M = {first.rows} to {last.rows}", changed)
            kind = 0 if outcome.keeps_bits else 1
            spans[kind].append((row, sizes.index(first.rows), sizes.index(last.rows), hover))
        place = {"xref": "paper", "x": 1, "y": row, "xanchor": "left", "xshift": 4}
        if remark := _remark(found, outcome):
            figure.add_annotation(text=text(remark), showarrow=False, font_size=11, **place)
    for (name, colour), of_kind in zip(kinds.items(), spans, strict=True):
        if of_kind:
            at, starts, ends, hovers = zip(*of_kind, strict=True)
            figure.add_bar(
                name=name,
                orientation="h",
                y=at,
                base=[start - 0.38 for start in starts],
                x=[end - start + 0.76 for start, end in zip(starts, ends, strict=True)],
                width=0.7,
                marker_color=colour,
                hovertext=hovers,
                hoverinfo="text",
            )
    columns = {"tickvals": list(range(len(sizes))), "ticktext": [*map(str, sizes)], "tickfont_size": 11}
    figure.update_xaxes(title="Rows in the batch (M)", range=[-0.5, len(sizes) - 0.5], showgrid=False, **columns)
    labels = {"tickvals": list(range(len(rows))), "ticktext": [text(outcome.name) for outcome, _ in rows]}
    figure.update_yaxes(range=[len(rows) - 0.4, -0.6], showgrid=False, fixedrange=True, tickfont_size=11, **labels)
    timed = f"{run.spec.gemm.m} / {SMALL_BATCH}" if run.small_batch else run.spec.gemm.m
    notes = [
        f"To keep is the time of the fastest setting that keeps the bits and is as accurate, at M = {timed}",
        shape_of(run.spec.gemm),
        "Each batch is A's first rows, and is compared with the next larger",
        "Beyond A's own rows they repeat. FP8 quantizes each batch, so a scale per tensor depends on every row",
        f"Run to run is {RUNS} launches at A's own M and 2 at each other. Rows were also moved within the batch",
    ]
    figure.update_layout(barmode="overlay")
    height = 10 + 17 * len(rows)
    return finish(figure, run, verdict(run), notes, method=run.spec.method, cautions=cautions, height=height, right=125)


def _remark(found: Sequence[Outcome], outcome: Outcome) -> str:
    if outcome.bits and outcome.bits.between_runs:
        return "changes run to run"
    if outcome.keeps_bits:
        return ""
    other = keeper(found, outcome)
    if other is None:
        return "no setting keeps them"
    return f"to keep: {' / '.join(f'{ratio.value:.2f}×' for ratio in time_ratios(other, outcome).values())}"
