"""Puts under each `$ command` of the docs what its recorded run prints: `python -m docs.examples`."""

import re
import textwrap
from pathlib import Path

from gemmscope import catalog
from gemmscope.core.paths import APP_DIR, DATA_DIR
from gemmscope.program.advise import verdict as advice
from gemmscope.program.advise.spec import AdviseRun
from gemmscope.program.advise.text import changes_as_text
from gemmscope.program.trace.gemm_table import of_trace
from gemmscope.program.trace.spec import TraceRun
from gemmscope.program.trace.verdict import verdict as trace_verdict
from gemmscope.runs import store

PAGES = [APP_DIR / "README.md", *sorted(APP_DIR.glob("docs/*.md"))]
_WIDTH = 120
_MOST_ROWS = 3


def recordings() -> dict[str, Path]:
    """By the command in data/record.sh, without its -o."""
    lines = re.findall(r"^(gemmscope .*?) -o (\S+)(.*)$", (DATA_DIR / "record.sh").read_text(), re.MULTILINE)
    return {before + after: APP_DIR / file for before, file, after in lines}


def printed(file: Path, *, with_table: bool) -> str:
    run = store.load(file)
    if isinstance(run, AdviseRun):
        return f"{changes_as_text(advice.of_run(run))}\n"
    summary = catalog.summary(run)
    said, table = (
        (trace_verdict(run), of_trace(run)) if isinstance(run, TraceRun) else (summary.verdict, summary.table())
    )
    verdict = textwrap.fill(said, _WIDTH, break_on_hyphens=False)
    return f"{verdict}\n\n{table.text(most_rows=_MOST_ROWS)}\n" if with_table else f"{verdict}\n"


def filled(page: str) -> str:
    """An example with a blank line in it has its table, and any other its verdict alone."""
    recorded = recordings()

    def fill(example: re.Match[str]) -> str:
        if example[1] not in recorded:
            return example[0]
        with_table = "\n\n" in example[0]
        return f"$ {example[1]}\n{printed(recorded[example[1]], with_table=with_table)}"

    return re.sub(r"^\$ (gemmscope .*)\n(?:(?!\$ |```).*\n)*", fill, page, flags=re.MULTILINE)


if __name__ == "__main__":
    for path in PAGES:
        path.write_text(filled(path.read_text(encoding="utf-8")), encoding="utf-8")
