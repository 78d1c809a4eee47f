"""A step's account as a chart, its headline figures, and one step's timeline."""

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from gemmscope.core.wording import counted, duration, figures, percent
from gemmscope.present.frame import finish, text
from gemmscope.present.style import BLUE, GREY, TENSOR_COLOURS
from gemmscope.present.summary import Headline
from gemmscope.present.timeline import time_unit
from gemmscope.program.account import text as words
from gemmscope.program.account.kinds import KINDS, Kind
from gemmscope.program.account.ledger import Account
from gemmscope.program.account.table import LABELS
from gemmscope.program.trace import timeline_figure
from gemmscope.program.trace.spec import TraceRun
from gemmscope.program.trace.verdict import subject
from gemmscope.program.trace.view import View

_SMALLEST_SHOWN, _MUCH_IDLE = 0.005, 0.3
_IDLE, _IDLE_COLOUR = "GPU idle", "rgba(138,143,152,0.35)"
_USES = {
    "yes": ("tensor cores", TENSOR_COLOURS["yes"]),
    "no": ("CUDA cores", TENSOR_COLOURS["no"]),
    "unknown": ("tensor-core use unknown", GREY),
    "copy": ("copies", BLUE),
}
_DETAILS = {
    "layout_conversion": "NCHW↔NHWC",
    "batch_norm": "batch norm",
    "layer_norm": "layer norm",
    "softmax": "softmax",
    "cast": "casts",
    "lu": "LU",
    "cholesky": "Cholesky",
    "triangular": "triangular solves",
    "eigenvalues": "eigenvalues",
    "svd": "SVD",
    "qr": "QR",
    "sparse": "sparse products",
    "fft": "FFT",
    "h2d": "to the GPU",
    "d2h": "to the host",
}
_CAUSES = {
    "launches": "launch-bound",
    "waits": "waits for the GPU",
    "data_loading": "data loading",
    "host": "host work",
    "queued": "held-up kernels",
}


def headlines(account: Account) -> list[Headline]:
    """The step, its time on tensor cores, and its rate or else its idle time."""
    steps = account.steps
    launches = f"{account.launches:,.0f} launch{'' if round(account.launches) == 1 else 'es'}"
    if len(steps.loading):
        launches += ", without set-up"
    step = Headline("Step" if steps.repeats else "Run", duration(account.step_us), launches)
    of_it = f"of the {step.label.lower()}"
    idle = Headline("GPU idle", percent(account.share("idle")), _main_cause(account) or of_it)
    if not account.nvidia:
        return [step, Headline("In GEMMs", percent(account.share("gemm")), of_it), idle]
    unknown = account.work["us"][account.work["answer"] == "unknown"].sum() / account.step_us
    note = f"{of_it}; {percent(unknown)} is unknown" if unknown >= _SMALLEST_SHOWN else of_it
    tensor = Headline("On tensor cores", percent(account.tensor_share), note)
    if not account.tflops or account.rated_share < 0.8 or account.share("idle") >= _MUCH_IDLE:
        return [step, tensor, idle]
    peak = account.peak and f"{percent(account.peak_share or 0)} of the {account.peak.precision} tensor-core peak"
    label = "Rate" if account.rated_share >= words.NEARLY_ALL else "Rate, at least"
    return [
        step,
        tensor,
        Headline(label, f"{figures(account.tflops)} TFLOP/s", peak or f"over the {step.label.lower()}"),
    ]


def chart(run: TraceRun, account: Account) -> go.Figure:
    """The whole step as one bar, and below it a bar for each kind."""
    kinds = [kind for kind in sorted(KINDS, key=account.share, reverse=True) if account.share(kind) >= _SMALLEST_SHOWN]
    unit, unit_us = time_unit(account.step_us)
    times = account.work.groupby(["kind", "answer"])["us"].sum().unstack(fill_value=0)
    times = times.reindex(index=list(KINDS), columns=list(_USES), fill_value=0)
    series = {_USES[use]: times[use] for use in _USES}
    if not account.nvidia:
        series = {("kernels", GREY): times.drop(columns="copy").sum(axis=1), _USES["copy"]: times["copy"]}
    series[_IDLE, _IDLE_COLOUR] = pd.Series({"idle": account.parts["idle"].us}).reindex(list(KINDS), fill_value=0)
    figure, rows = go.Figure(), np.r_[-0.3, 1 : len(kinds) + 1]
    for (name, colour), by_kind in series.items():
        # A thinner bar would still be drawn a pixel wide.
        lengths = np.r_[by_kind.sum(), by_kind[kinds]]
        if (shown := lengths >= 0.002 * account.step_us).any():
            shares = lengths[shown] / account.step_us
            figure.add_bar(
                name=name,
                orientation="h",
                y=rows[shown],
                x=lengths[shown] / unit_us,
                width=np.where(rows[shown] < 0, 1.0, 0.72),
                marker={"color": colour, "line_width": 0},
                text=[percent(shares[0]) if shares[0] >= 0.07 else "", *[""] * (len(shares) - 1)],
                textposition="inside",
                insidetextanchor="middle",
                textfont={"color": None if name == _IDLE else "white", "weight": 600},
                hovertext=[f"{name}: {duration(share * account.step_us)} ({percent(share)})" for share in shares],
                hoverinfo="text",
            )
    for row, kind in enumerate(kinds, 1):
        place = {"x": account.parts[kind].us / unit_us, "y": row} | _beside_its_bar(kind, account.share(kind))
        figure.add_annotation(text=_about(account, kind), showarrow=False, font_size=12, **place)
    whole = "<b>Whole step</b>" if account.steps.repeats else "<b>Whole run</b>"
    ticks = {"tickvals": rows, "ticktext": [whole, *(LABELS[kind] for kind in kinds)], "tickfont_size": 12}
    figure.update_yaxes(range=[len(kinds) + 0.6, -0.95], showgrid=False, fixedrange=True, **ticks)
    axis = f"{unit} a step" if account.steps.repeats else unit
    figure.update_xaxes(title=f"Time ({axis})", range=[0, account.step_us / unit_us], fixedrange=True, showgrid=False)
    figure.update_layout(barmode="stack")
    notes = [words.method(account), words.idle(account), words.rate(account), _evidence(run, account)]
    if run.spec.profile and account.share("idle") >= _MUCH_IDLE:
        notes.insert(1, "PyTorch's profiler slows the host, which adds to the idle time")
    if account.shared:
        notes.insert(0, account.shared.sentence)
    title = f"{words.by_kind(account, subject(run))}."
    return finish(figure, run, title, [*filter(None, notes)], height=60 + 26 * len(kinds), left=120)


def timeline(run: TraceRun, account: Account, zoom: tuple[float, float] | None) -> go.Figure:
    """The step of median length, with a row for each kind."""
    times_us = account.steps.times_us
    index = int(np.argsort(times_us)[(len(times_us) - 1) // 2])
    begin_us, end_us = account.steps.spans[index]
    work = account.work[(account.work["end"] > begin_us) & (account.work["start"] < end_us)]
    work = work if len(work) else account.work[account.work["step"] == index]
    kinds = [kind for kind in KINDS if (work["kind"] == kind).any()]
    rows = work.assign(
        true_start=work["start"],
        start=(work["start"] - begin_us).clip(lower=0),
        end=work["end"].clip(upper=end_us) - begin_us,
        row=work["kind"].map({kind: row for row, kind in enumerate(kinds)}),
    )
    shown = View(rows, [LABELS[kind] for kind in kinds], np.empty((0, 2)), 0.0, begin_us)
    title = f"One step of {subject(run)}, as it was recorded: {duration(end_us - begin_us)}."
    notes = [f"The median of {counted(account.steps.count, 'steady step')}", *filter(None, [words.idle(account)])]
    return timeline_figure.chart(run, shown, zoom, title, "Time in the step", notes)


def _beside_its_bar(kind: Kind, share: float) -> dict[str, object]:
    """After it, or inside one that leaves no room."""
    if share < 0.5:
        return {"xanchor": "left", "xshift": 4}
    return {"xanchor": "right", "xshift": -4} | ({} if kind == "idle" else {"font_color": "white"})


def _about(account: Account, kind: Kind) -> str:
    part = account.parts[kind]
    by_detail = account.work["us"][account.work["kind"] == kind].groupby(account.work["detail"]).sum()
    if kind == "idle":
        remark = _main_cause(account)
    elif len(by_detail) and by_detail.max() > 0.5 * part.us and by_detail.idxmax() in _DETAILS:
        remark = ("" if by_detail.max() > 0.9 * part.us else "mostly ") + _DETAILS[str(by_detail.idxmax())]
    else:
        remark = f"{figures(part.tflops)} TFLOP/s" if part.tflops and part.rated_us > 0.8 * part.us else ""
    return " · ".join(filter(None, [f"<b>{percent(account.share(kind))}</b> {duration(part.us)}", text(remark)]))


def _main_cause(account: Account) -> str:
    if account.share("idle") < 0.1:
        return ""
    cause = max(account.idle, key=account.idle.__getitem__)
    return ("" if account.idle[cause] > 0.9 * account.parts["idle"].us else "mostly ") + _CAUSES[cause]


def _evidence(run: TraceRun, account: Account) -> str:
    if not account.nvidia:
        return ""
    was_read = any(function.tensor.evidence == "machine code" for function in run.results[0].functions)
    return f"A kernel counts as on tensor cores for all of its time, by its {'SASS' if was_read else 'name'}"
