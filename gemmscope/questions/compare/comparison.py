"""`gemmscope.compare`, and what it returns."""

import os
from collections.abc import Iterable

from gemmscope.core.base import Refusal
from gemmscope.core.drift import DRIFT
from gemmscope.core.run import Run
from gemmscope.present import spreadsheet
from gemmscope.present.exported import consistent
from gemmscope.questions.compare import figures as comparison
from gemmscope.questions.compare import fleet, matching
from gemmscope.questions.compare import verdict as analysis
from gemmscope.runs import report, saved
from gemmscope.runs.result import Answer, Result

_Path = str | os.PathLike[str]


class Comparison(Answer):
    """Two runs or a fleet. It is true if it passes, so `assert gemmscope.compare(a, b)` is a gate."""

    def __init__(self, compared: analysis.Comparison | analysis.Fleet) -> None:
        with consistent("show the comparison"):
            if isinstance(compared, analysis.Fleet):
                super().__init__(fleet.summary(compared), lambda: fleet.table(compared))
            else:
                super().__init__(comparison.summary(compared), lambda: comparison.table(compared))
        self.passes: bool = compared.passes

    def __bool__(self) -> bool:
        return self.passes

    def _content(self, suffix: str) -> bytes:
        if suffix == ".json":
            raise Refusal("a comparison is not a run: save it as .html or .csv")
        return spreadsheet.to_download(self.table) if suffix == ".csv" else self.report().encode()

    def report(self) -> str:
        """As one HTML file."""
        with consistent("show the comparison"):
            return report.of_summary(self._summary)


def compare(*runs: Result | _Path | Iterable[Result | _Path], noise: float = 100 * DRIFT) -> Comparison:
    """The second run against the first, or each of three or more against their median.

    A run is a result, a file or an id. Changes up to `noise` percent always count as noise.
    """
    given = [run for group in runs for run in ([group] if isinstance(group, Result | str | os.PathLike) else group)]
    if len(given) < 2:
        raise Refusal(f"a comparison takes at least two runs, and got {len(given)}")
    opened = [run._run if isinstance(run, Result) else saved.find(run) for run in given]
    if len(given) == 2:
        return Comparison(matching.compare(opened[0], opened[1], noise / 100))
    named: dict[str, Run] = {}
    for number, (source, run) in enumerate(zip(given, opened, strict=True), 1):
        name = (run.name or f"run {number}") if isinstance(source, Result) else os.fspath(source)
        named[f"{name} ({number})" if name in named else name] = run
    return Comparison(matching.compare_fleet(named, noise / 100))
