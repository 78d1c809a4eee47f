"""The ladder's summary and table."""

from collections.abc import Sequence
from functools import partial

import pandas as pd
import plotly.graph_objects as go

from gemmscope.core import stats
from gemmscope.core.kernel import Timing
from gemmscope.core.wording import duration, percent, run_title, shape_of, unusual, with_method
from gemmscope.present import measured_under, timings
from gemmscope.present.frame import finish
from gemmscope.present.summary import Chart, Headline, Summary, summarise
from gemmscope.present.tables import Column, Table, readable
from gemmscope.questions.modes import element_errors, own_matrices
from gemmscope.questions.modes import table as modes_table
from gemmscope.questions.modes.ladder import losses, same_bits, trade_off, usage
from gemmscope.questions.modes.ladder import verdict as ladder
from gemmscope.questions.modes.ladder.outcomes import (
    SMALL_BATCH,
    Outcome,
    distinct,
    keeper,
    named,
    outcomes,
    shown,
    within,
)
from gemmscope.questions.modes.spec import ModesRun


def title(run: ModesRun) -> str:
    parts = (run.spec.gemm.size_label, own_matrices.files(run), *unusual(run.spec.method))
    return run_title(run.conditions.card, "Every precision", *parts)


def verdict(run: ModesRun) -> str:
    return with_method(ladder.verdict(run), run.spec.method)


def summary(run: ModesRun) -> Summary:
    found = outcomes(run)
    cautions = [*own_matrices.origin(run), *ladder.cautions(run)]
    usual = [outcome for outcome in distinct(found) if "," not in outcome.name and not outcome.overflows]
    fp8 = ladder.best_fp8(found)
    curves = {one.name: one.timing for one in usual if one.gemm.dtype != "fp8" or one is fp8}
    return summarise(
        run,
        question="Which precision is safe on my matrices, and how fast is it?",
        title=title(run),
        verdict=verdict(run),
        headlines=_headlines(run, found),
        main=[Chart("speed-against-error", "Speed against error", partial(trade_off.chart, run, cautions))],
        others=[
            *([Chart("bits", "Same bits?", partial(same_bits.chart, run, cautions))] if run.bits else []),
            Chart("errors", "Error by element", partial(_by_element, run, curves, cautions)),
            Chart("modes", "Throughput", partial(_throughput, run, cautions)),
        ],
        findings=ladder.findings(run),
        cautions=[*cautions, *timings.cautions([outcome.timing for outcome in distinct(found)], run.spec.method)],
        table=partial(_readable_table, run),
        method=run.spec.method,
    )


def table(run: ModesRun) -> pd.DataFrame:
    """The columns of one precision's modes, and then the ladder's own."""
    found = outcomes(run)
    frame = modes_table.of(run.model_copy(update={"results": tuple(outcome.timing for outcome in found)}))
    frame.loc[[bool(outcome.accuracy.not_finite) for outcome in found], ["worst_error", "worst_at"]] = None
    if "fallback_percent" not in frame:
        frame["fallback_percent"] = None
    return frame.join(pd.DataFrame(_row(found, outcome, run.spec.tolerance) for outcome in found))


def _row(found: Sequence[Outcome], outcome: Outcome, tolerance: float | None) -> dict[str, object]:
    bits, shares = outcome.bits, losses.flushed_shares(outcome)
    other = keeper(found, outcome) if bits and not outcome.keeps_bits else None
    ratios = same_bits.time_ratios(other, outcome) if other else {}
    own, small = ratios.get(outcome.gemm.m), ratios.get(SMALL_BATCH)
    return {
        "setting": outcome.name,
        "notation": str(outcome.padded),
        "with_quantizing_us": round(outcome.time_us, 3) if outcome.timing.quantizing_us else None,
        "within_tolerance": _yes(outcome.meets(tolerance)) if tolerance else "",
        "off_by_1_percent": round(100 * own_matrices.share_off_by_a_percent(outcome.accuracy), 3),
        "overflow": losses.overflowed(outcome),
        **{
            f"flushed_{letter}_percent": float(f"{100 * shares.get(where, 0):.3g}")
            for letter, where in zip("abc", ("A", "B", "the product"), strict=True)
        },
        "same_run_to_run": _yes(not bits.between_runs) if bits else "",
        "other_batches": same_bits.across_batches(bits) if bits else "",
        "bits_kept_by": other.name if other else "",
        "kept_time_ratio": round(own.value, 3) if own else None,
        "kept_time_ratio_at_16": round(small.value, 3) if small else None,
        "pytorch": usage.pytorch_line(outcome.gemm),
        "pytorch_remarks": " ".join(usage.pytorch_remarks(outcome.gemm)),
        "cublas": usage.cublas_call(outcome.gemm),
    }


def _yes(true: bool) -> str:
    return "yes" if true else "no"


def _readable_table(run: ModesRun) -> Table:
    found = outcomes(run)
    frame = table(run).assign(flushed=[*map(losses.flushed, found)])
    columns = [
        Column("setting", "Setting"),
        Column("error", "Rel. error", "%.1e"),
        Column("tflops", "TFLOP/s"),
        Column("time_us", "Time (µs)"),
        Column("with_quantizing_us", "With quantizing"),
        Column("same_run_to_run", "Repeats"),
        Column("other_batches", "Bits in other batches"),
        Column("overflow", "Overflow"),
        Column("flushed", "Flushed to zero"),
        Column("bits_kept_by", "Bits kept by"),
        Column("kept_time_ratio", "In × the time", "%.2f"),
        Column("kept_time_ratio_at_16", "At M = 16", "%.2f"),
        Column("pytorch", "In PyTorch"),
        Column("pytorch_remarks", "Notes for PyTorch"),
        Column("cublas", "In cuBLAS"),
        Column("off_by_1_percent", "Elements off by 1% (%)", "%.3g"),
        Column("worst_error", "Worst element", "%.1e"),
        Column("worst_at", "At (row, column)"),
        *measured_under.LOAD_COLUMNS,
        Column("fallback_percent", "Tiles fallen back (%)", "%.3g"),
        Column("instruction", "SASS instruction"),
        Column("noise_percent", "Noise (%)", "%.2f"),
        Column("notation", "In the notation"),
        Column("kernel_name", "Kernel name"),
    ]
    return readable(frame.iloc[[found.index(outcome) for outcome in shown(found)]].reset_index(drop=True), columns)


def _headlines(run: ModesRun, found: Sequence[Outcome]) -> list[Headline]:
    tolerance = run.spec.tolerance
    chosen = within(found, tolerance) if tolerance else ladder.quickest(found)
    label = f"Fastest within {tolerance:g}" if tolerance else "Fastest"
    tiles = [Headline(label, "none")]
    if chosen:
        precision, _, variant = chosen.name.partition(", ")
        off = percent(own_matrices.share_off_by_a_percent(chosen.accuracy))
        tiles = [
            Headline(label, precision, ", ".join(filter(None, [variant, ladder.speed(found, chosen)]))),
            Headline("Its error in norm", f"{chosen.error:.1e}", f"{off} of elements off by 1% or more"),
        ]
    if fp8 := ladder.best_fp8(found, chosen):
        alone = duration(stats.median(fp8.timing.samples_us))
        tiles.append(
            Headline(f"{fp8.name.partition(',')[0]}, with quantizing", duration(fp8.time_us), f"{alone} without")
        )
    if (subject := same_bits.subject(run, found)) and subject.bits:
        note = f"from run to run: {'change' if subject.bits.between_runs else 'same'}"
        if not (subject.keeps_bits or subject.bits.between_runs) and (other := keeper(found, subject)):
            note = f"same in {losses.in_a_sentence(other.name)}"
        label = f"Bits in other batches, {subject.name.partition(',')[0]}"
        tiles.append(Headline(label, "same" if subject.keeps_bits else "change", note))
    return tiles


def _by_element(run: ModesRun, curves: dict[str, Timing], cautions: Sequence[str]) -> go.Figure:
    found = outcomes(run)
    usual = [outcome for name in curves if (outcome := named(found, name)) and name not in ("FP64", "hybrid")]
    shares = [f"{percent(own_matrices.share_off_by_a_percent(one.accuracy))} in {one.name}" for one in usual]
    said = f"On {own_matrices.files(run)}, the share of elements that are off by 1% or more is {', '.join(shares)}."
    colours = [trade_off.colour(outcome) for outcome in found if outcome.name in curves]
    return element_errors.chart(run, curves, said if shares else verdict(run), cautions, colours)


def _throughput(run: ModesRun, cautions: Sequence[str]) -> go.Figure:
    rows = shown(outcomes(run))
    remarks = [
        ("overflows" if row.overflows else f"error {row.error:.1e}")
        + (f", {stats.tflops(row.gemm, row.time_us):,.0f} with quantizing" if row.timing.quantizing_us else "")
        for row in rows
    ]
    figure = timings.bars([row.timing for row in rows], [row.name for row in rows], remarks)
    notes = [shape_of(run.spec.gemm), timings.samples_line(run.results)]
    return finish(figure, run, verdict(run), notes, method=run.spec.method, cautions=cautions, height=20 * len(rows))
