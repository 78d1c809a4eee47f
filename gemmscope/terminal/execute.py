"""What every measuring command shares: its options, and how it measures, saves and prints a run."""

import contextlib
import signal
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Annotated, NamedTuple

import typer

from gemmscope import catalog
from gemmscope.core.run import Run, Spec
from gemmscope.core.wording import printable
from gemmscope.doctor.checks import open_gpus
from gemmscope.present import spreadsheet
from gemmscope.present.cautions import warnings
from gemmscope.runner.gpu_queue import GpuQueue
from gemmscope.runner.ranks import chosen_gpu, output_path
from gemmscope.runs import saved as saved_runs
from gemmscope.runs import store
from gemmscope.terminal.following import follow, stop_signals
from gemmscope.terminal.output import (
    require_writable,
    warn,
    warn_if_named_csv,
)

RUN_HELP = "A run file, or the id of a saved or recorded run."

Gpu = Annotated[
    int | None,
    typer.Option(
        "--gpu",
        min=0,
        help="Which GPU, counted among those that CUDA_VISIBLE_DEVICES leaves. "
        "By default the first, or under srun or torchrun the local rank's.",
    ),
]
Csv = Annotated[bool, typer.Option("--csv", help="Print only the table, as CSV.")]
Output = Annotated[
    Path | None,
    typer.Option(
        "--output",
        "-o",
        dir_okay=False,
        help="Also write the run to this JSON file. {host}, {gpu}, {rank} and {pid} in its name are filled in.",
    ),
]
Sustained = Annotated[bool, typer.Option("--sustained", help="Time after a second of load, not in short bursts.")]
Cold = Annotated[bool, typer.Option("--cold", help="Take the operands from DRAM, as a model does, not from L2.")]
Zeros = Annotated[bool, typer.Option("--zeros", help="Time on zeros, after checking on random inputs.")]


class Timer(NamedTuple):
    """The flags of the commands that time GEMMs one at a time."""

    sustained: Sustained = False
    cold: Cold = False
    zeros: Zeros = False


class Common(NamedTuple):
    """The flags of every measuring command."""

    gpu: Gpu = None
    csv: Csv = False
    output: Output = None


def execute(
    spec: Spec,
    *,
    gpu: int | None,
    csv: bool,
    output: Path | None,
    strict: bool = False,
    printer: Callable[..., None] | None = None,
) -> Run:
    """Measure, save and print. With `strict`, one refused point is bad input even if others gave results.

    `printer` stands in for `show`.
    """
    if output and "{" not in str(output):
        require_writable(output)
    saved = ""
    try:
        with _queue(gpu) as queue, stop_signals() as signals:
            output = output and output_path(output, queue.index)
            require_writable(output)
            follow(queue, job := queue.submit(spec), signals)
            # Before anything is printed: the terminal may be gone, or a reader such as `head` may have left.
            saved = saved_runs.keep_and_describe(job.run) if job.run else ""
            unwritten = _write(job.run, output)
        run = job.outcome()
        with contextlib.suppress(OSError) if signals else contextlib.nullcontext():
            (printer or show)(run, csv=csv)
    finally:
        if saved:
            with contextlib.suppress(OSError):
                print(saved, file=sys.stderr)
    if unwritten:
        raise unwritten
    if not run.complete:
        raise typer.Exit(128 + (signals[0] if signals else signal.SIGINT))
    if output:
        warn_if_named_csv(output, "JSON")
    if any(not failure.refused for failure in run.failures):
        raise typer.Exit(1)
    if run.failures and (strict or not run.results):
        raise typer.Exit(2)
    return run


@contextlib.contextmanager
def _queue(gpu: int | None) -> Iterator[GpuQueue]:
    queues = open_gpus()
    try:
        yield queues[chosen_gpu(gpu, len(queues))]
    finally:
        for queue in queues:
            queue.close()


def _write(run: Run | None, output: Path | None) -> OSError | None:
    """An error is returned, to be raised once the results have been printed."""
    try:
        if run and output:
            store.save(run, output)
    except OSError as error:
        return error
    return None


def show(run: Run, *, csv: bool) -> None:
    warned, unexplained = warnings(run), list(run.failures)
    if run.results:
        summary = catalog.summary(run)
        warned = summary.warnings
        unexplained = [failure for failure in run.failures if failure not in summary.explained]
        if csv:
            sys.stdout.write(spreadsheet.to_csv(catalog.figures_for(run).table(run)))
        else:
            print(summary.text())
    for failure in unexplained:
        print(printable(str(failure)), file=sys.stderr)
    warn(warned)
