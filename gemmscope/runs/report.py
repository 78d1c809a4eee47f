"""One HTML file that shows a run or a summary, with no network."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import NamedTuple

import pandas as pd
import plotly.graph_objects as go
from plotly.offline import get_plotlyjs

from gemmscope import catalog
from gemmscope.core.base import Refusal
from gemmscope.core.run import Run
from gemmscope.present import frame, markup
from gemmscope.present.cautions import provenance
from gemmscope.present.exported import consistent
from gemmscope.present.markup import tag
from gemmscope.present.summary import Chart, Summary
from gemmscope.present.tables import Table

# The policy makes "offline" a rule that the browser enforces.
_POLICY = "default-src 'none'; script-src 'unsafe-inline' 'unsafe-eval'; style-src 'unsafe-inline'; img-src data: blob:"
_STYLE = f"""
body {{ font: 15px/1.45 Arial, Helvetica, sans-serif; color: #1F2430; background: #FFF; max-width: 1100px;
  margin: 1.5rem auto; padding: 0 1rem; }}
.main {{ display: grid; gap: 1rem; }} .main > div {{ min-width: 0; }}
@media (min-width: 900px) {{ .main:has(> div + div) {{ grid-template-columns: 3fr 2fr; }} }}
.chart {{ border: 1px solid #D9DCE1; border-radius: 8px; margin: .6rem 0; max-width: {frame.WIDTH}px;
  overflow-x: auto; }}
.chart > div {{ width: {frame.WIDTH}px; }}
th {{ position: sticky; top: 0; background: #F3F4F6; }}
{markup.STYLE}"""
_MAIN_HEIGHT_SIDE_BY_SIDE = 320

_Part = tuple[str, Callable[[], str]]
"""What building it is called in a message, and the function that does."""


class Report(NamedTuple):
    html: str
    problems: list[str]
    """Why parts are missing. The report says so too."""


def of_run(run: Run) -> Report:
    """Each part that can be derived, even where another cannot."""
    problems: list[str] = []

    def attempt(doing: str, build: Callable[[], str]) -> str:
        try:
            with consistent(doing):
                return build()
        except Refusal as error:
            problems.append(str(error))
            return markup.warnings([str(error)])

    def whole() -> str:
        return "\n".join(attempt(*part) for part in _parts(catalog.summary(run)))

    title = run.name or f"gemmscope {run.experiment}"
    body = attempt("give a verdict", whole) if run.results else markup.warnings(["This run has no results"])
    if problems or not run.results:
        body += markup.origin(provenance(run), run.command)
    failures = pd.DataFrame([{"What": failure.subject, "Why": failure.message} for failure in run.failures])
    named = [tag("p", run.name, "aside")] if run.name else []
    return Report(_document(title, [*named, body, _table("No result for", Table(failures, {}))]), problems)


def of_summary(summary: Summary) -> str:
    return _document(summary.title, [build() for _, build in _parts(summary)])


def _parts(summary: Summary) -> list[_Part]:
    return [
        ("give a verdict", partial(markup.answer, summary)),
        ("draw the charts", partial(_main, summary)),
        ("give the conditions", partial(markup.origin, summary.conditions, summary.command)),
        ("make the table", lambda: _table("Results", summary.table())),
        ("give a verdict", lambda: tag("pre", "\n".join(summary.findings)) if summary.findings else ""),
        *(("draw the charts", partial(_framed, chart)) for chart in summary.others),
    ]


def _main(summary: Summary) -> str:
    height = _MAIN_HEIGHT_SIDE_BY_SIDE if len(summary.main) > 1 else None
    figures = [chart.draw() for chart in summary.main]
    plots = (
        f"<div>{_plot(frame.bare(figure, height), displayModeBar=False)}{_notes(figure)}</div>" for figure in figures
    )
    return f'<div class="main">{"".join(plots)}</div>'


def _framed(chart: Chart) -> str:
    """To stand alone as a PNG."""
    figure = chart.draw()
    image = {"filename": f"gemmscope-{chart.name}", "width": frame.WIDTH, "height": figure.layout.height, "scale": 2}
    plot = _plot(figure, displaylogo=False, toImageButtonOptions=image)
    return f'{tag("h2", chart.label)}<div class="chart">{plot}</div>{_notes(figure)}'


def _notes(figure: go.Figure) -> str:
    notes = "".join(tag("li", f"{note}.") for note in frame.caption(figure).notes)
    return f'<details class="aside"><summary>How it was measured</summary><ul>{notes}</ul></details>'


def _plot(figure: go.Figure, **config: object) -> str:
    config |= {"showSendToCloud": False}
    return figure.to_html(config=config, include_plotlyjs=False, full_html=False, validate=False)


def _table(heading: str, table: Table) -> str:
    return "" if table.frame.empty else tag("h2", heading) + markup.table(table)


def _document(title: str, body: Iterable[str]) -> str:
    head = [
        '<meta charset="utf-8"><meta name="viewport" content="width=device-width">',
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">',
        tag("title", title),
        f"<style>{_STYLE}</style><script>{get_plotlyjs()}</script>",
    ]
    start = ['<!doctype html><html lang="en"><head>', *head, '</head><body class="gemmscope">']
    return "\n".join([*start, *body, "</body></html>\n"])
