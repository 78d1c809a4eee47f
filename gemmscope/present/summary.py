"""One answer, as a page, the summary image, the HTML report and a notebook all show it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import plotly.graph_objects as go

from gemmscope.core.conditions import Method
from gemmscope.core.run import Failure, Run
from gemmscope.core.wording import printable
from gemmscope.present import cautions as conditions
from gemmscope.present.tables import Table


class Headline(NamedTuple):
    """One of the three or four figures under the verdict. All of it is plain text."""

    label: str
    value: str
    """With its unit, in about 12 characters."""
    note: str = ""


class Chart(NamedTuple):
    name: str
    """For keys and file names."""
    label: str
    """For a tab."""
    draw: Callable[[], go.Figure]
    """Builds the figure with its title and footer, which `frame.bare` takes off."""


@dataclass(frozen=True, kw_only=True)
class Summary:
    question: str
    title: str
    verdict: str
    headlines: Sequence[Headline]
    main: Sequence[Chart]
    """What proves the verdict: one chart, or two to stand side by side. Empty while there is nothing to draw."""
    others: Sequence[Chart] = ()
    table: Callable[[], Table]
    findings: Sequence[str] = ()
    """Sentences that a terminal prints under the table, in place of the other charts."""
    cautions: Sequence[str] = ()
    """What changes the meaning of the result. Each is a sentence without its full stop."""
    explained: Sequence[Failure] = ()
    """The failures whose cause a caution gives, so that they need not be listed as well."""
    complete: bool = True
    conditions: str
    command: str

    @property
    def warnings(self) -> list[str]:
        """The cautions, and that the run is unfinished, which a page with a progress bar need not say."""
        return [*self.cautions] if self.complete else [*self.cautions, conditions.UNFINISHED]

    def text(self, most_rows: int | None = None) -> str:
        """For a terminal, without the warnings, which go to standard error."""
        parts = [self.verdict, self.table().text(most_rows=most_rows), "\n".join(self.findings), self.conditions]
        return printable("\n\n".join(filter(None, parts)))

    def figures(self) -> dict[str, go.Figure]:
        return {chart.name: chart.draw() for chart in (*self.main, *self.others)}


def summarise(
    run: Run,
    *,
    question: str,
    title: str,
    verdict: str,
    headlines: Sequence[Headline],
    main: Sequence[Chart],
    others: Sequence[Chart] = (),
    table: Callable[[], Table],
    method: Method | None = None,
    findings: Sequence[str] = (),
    cautions: Sequence[str] = (),
    explained: Sequence[Failure] = (),
) -> Summary:
    """Adds what every run has."""
    return Summary(
        question=question,
        title=title,
        verdict=verdict,
        headlines=headlines,
        main=main,
        others=others,
        table=table,
        findings=findings,
        cautions=[*cautions, *conditions.cautions(run)],
        explained=explained,
        complete=run.complete,
        conditions=conditions.one_line(run, method),
        command=run.command,
    )
