"""What the Python functions return."""

import functools
import os
from collections.abc import Callable, Sequence
from pathlib import Path

import pandas as pd
import plotly.graph_objects as go

from gemmscope import catalog
from gemmscope.core import paths
from gemmscope.core.base import Refusal
from gemmscope.core.run import Run
from gemmscope.core.wording import printable
from gemmscope.present import frame, markup, spreadsheet
from gemmscope.present.exported import consistent
from gemmscope.present.summary import Summary
from gemmscope.runs import report, store

# A log may hold thousands of shapes. `table` has them all.
_MOST_ROWS = 40


class Answer:
    def __init__(self, summary: Summary, table: Callable[[], pd.DataFrame], unmeasured: Sequence[str] = ()) -> None:
        self._summary, self._table = summary, table
        self.verdict: str = summary.verdict
        self.warnings: list[str] = [*summary.warnings, *unmeasured]
        """What changes the meaning of the result, and what was asked for and got no number."""

    @functools.cached_property
    def table(self) -> pd.DataFrame:
        """With the columns of the command's CSV."""
        with consistent("make the table"):
            return self._table()

    @functools.cached_property
    def figures(self) -> dict[str, go.Figure]:
        """By name, the main chart first."""
        with consistent("draw the charts"):
            return self._summary.figures()

    def save(self, path: str | os.PathLike[str]) -> None:
        """The table if the name ends in .csv, the report if in .html, and otherwise the run as JSON."""
        target = Path(paths.expanded(path))
        store.write(target, self._content(target.suffix.lower()))

    def _content(self, suffix: str) -> bytes:
        raise NotImplementedError

    def __str__(self) -> str:
        with consistent("make the table"):
            return self._summary.text(_MOST_ROWS)

    def __repr__(self) -> str:
        return "\n".join([str(self), *(f"Warning: {printable(warning)}." for warning in self.warnings)])

    def _ipython_display_(self) -> None:
        """Plotly's own renderer draws the charts, since it knows what the notebook's front end can run."""
        from IPython.display import HTML, display

        def show(body: str) -> None:
            display(HTML(f'<style>{markup.STYLE}</style><div class="gemmscope">{body}</div>'))

        summary, table = self._summary, self._summary.table()
        with consistent("draw the charts"):
            show(markup.answer(summary) + markup.warnings(self.warnings[len(summary.warnings) :]))
            for chart in summary.main:
                display(frame.bare(chart.draw()))
            rows = markup.table(table._replace(frame=table.frame.head(_MOST_ROWS)))
            rest = f"The first {_MOST_ROWS} of {len(table.frame):,} rows." if len(table.frame) > _MOST_ROWS else ""
            show(rows + markup.tag("p", rest, "aside") + markup.origin(summary.conditions, summary.command))


class Result(Answer):
    """A run, with its verdict, table and figures."""

    def __init__(self, run: Run) -> None:
        if not run.results:
            raise Refusal("; ".join(["this run has no results", *map(str, run.failures[:3])]))
        with consistent("give a verdict"):
            summary = catalog.summary(run)
            unmeasured = [str(failure) for failure in run.failures if failure not in summary.explained]
            super().__init__(summary, lambda: catalog.figures_for(run).table(run), unmeasured)
        self._run = run

    def _content(self, suffix: str) -> bytes:
        if suffix == ".csv":
            return spreadsheet.to_download(self.table)
        return report.of_run(self._run).html.encode() if suffix in (".html", ".htm") else store.dumps(self._run)
