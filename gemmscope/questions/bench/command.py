"""The command that measures our own kernels against cuBLAS."""

import random
import sys
from pathlib import Path
from typing import Annotated

import typer

from gemmscope import catalog
from gemmscope.core import paths
from gemmscope.core.base import Refusal
from gemmscope.questions.bench.spec import BenchRun, BenchSpec
from gemmscope.questions.bench.verdict import left_out
from gemmscope.terminal.execute import Csv, Gpu, Output, execute
from gemmscope.terminal.output import (
    require_writable,
)

_TABLE_HELP = "Where the table goes. [default: data/benchmark.csv in a checkout, else ./benchmark.csv]"
_SEED_HELP = "What the families of shapes are drawn from. [default: a new seed each time]"


def bench(
    table: Annotated[Path | None, typer.Option(dir_okay=False, help=_TABLE_HELP)] = None,
    gpu: Gpu = None,
    csv: Csv = False,
    output: Output = None,
    seed: Annotated[int | None, typer.Option(min=0, max=2**32, help=_SEED_HELP)] = None,
    torch: Annotated[bool, typer.Option("--torch", help="Also time the experts by torch._grouped_mm.")] = False,
) -> None:
    """Check and time our kernels beside cuBLAS, and write benchmark.csv."""
    # An installed package's own files are not ours to rewrite.
    in_checkout = (paths.APP_DIR / "pyproject.toml").is_file()
    table = table or (paths.DATA_DIR if in_checkout else Path()) / "benchmark.csv"
    require_writable(table)
    if output and output.resolve() == table.resolve():
        raise Refusal(f"the table and the run cannot both be written to {table}")
    spec = BenchSpec.drawn(random.randrange(10**6) if seed is None else seed, torch)
    # A stopped run or a wrong result ends the command here, and leaves the old table as it was.
    run = execute(spec, gpu=gpu, csv=csv, output=output)
    catalog.figures_for(run).table(run).to_csv(table, index=False)
    assert isinstance(run, BenchRun)
    print(*left_out(run), f"Wrote {table}", sep="\n", file=sys.stderr)
