"""The command that watches the box's GPUs."""

import contextlib
import sys
from collections.abc import Iterator, Sequence
from typing import Annotated

import typer
from rich.console import Console
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table

from gemmscope.core.activity import Sample
from gemmscope.present import spreadsheet
from gemmscope.questions.monitor import figures
from gemmscope.questions.monitor.spec import MonitorSpec
from gemmscope.questions.monitor.watching import Watcher
from gemmscope.runner.ranks import output_path
from gemmscope.runs import saved, store
from gemmscope.terminal.execute import Output, show
from gemmscope.terminal.following import stop_signals
from gemmscope.terminal.output import (
    require_writable,
    tolerating_a_closed_pipe,
    warn_if_named_csv,
)

_BARS = {"tensor": "Tensor", "fp32": "FP32", "fp64": "FP64", "dram": "DRAM", "sm": "SMs", "utilization": "nvidia-smi"}


def monitor(
    duration: Annotated[
        float | None, typer.Option(metavar="SECONDS", help="Stop after this long. By default, at Ctrl-C.")
    ] = None,
    gpu: Annotated[
        int | None, typer.Option(min=0, help="Only this GPU, as nvidia-smi numbers them. By default, all.")
    ] = None,
    csv: Annotated[bool, typer.Option("--csv", help="Print only the samples, as CSV, as they are taken.")] = False,
    output: Output = None,
) -> None:
    """Watch whatever runs on this box: tensor cores, CUDA cores, memory, or waiting. It launches nothing."""
    watcher = Watcher(MonitorSpec(duration=duration, gpu=gpu))
    numbers = dict.fromkeys(str(history.meter.index) for history in watcher.histories)
    output = output and output_path(output, "-".join(numbers))
    require_writable(output)
    with stop_signals() as signals:
        samples = watcher.samples(lambda: signals)
        (_print_rows if csv else _draw_bars)(watcher, samples)
        run = watcher.run()
        # Before anything is printed: the terminal may be gone.
        told = saved.keep_and_describe(run)
    try:
        if output and run.results:
            store.save(run, output)
            warn_if_named_csv(output, "JSON")
    finally:
        with contextlib.suppress(OSError):
            if not csv:
                show(run, csv=False)
            elif run.results:
                print(figures.verdict(run), file=sys.stderr)
            print(told, file=sys.stderr)
    if signals and not (run.complete and run.results):
        raise typer.Exit(128 + signals[0])


def _print_rows(watcher: Watcher, samples: Iterator[list[Sample]]) -> None:
    """Until the reader leaves, as `head` does."""
    meters = [history.meter for history in watcher.histories]
    with tolerating_a_closed_pipe():
        for turn, taken in enumerate(samples):
            rows = figures.rows((meter.index, meter.mig_instance, s) for meter, s in zip(meters, taken, strict=True))
            text = spreadsheet.to_csv(rows)
            print(text.partition("\n")[2] if turn else text, end="", flush=True)


def _draw_bars(watcher: Watcher, samples: Iterator[list[Sample]]) -> None:
    console = Console(stderr=True)
    if console.is_terminal:
        with contextlib.suppress(OSError), Live(console=console, transient=True, auto_refresh=False) as live:
            for taken in samples:
                live.update(_bars(watcher, taken), refresh=True)
    # Watching goes on where it cannot be shown.
    for _ in samples:
        pass


def _bars(watcher: Watcher, taken: Sequence[Sample]) -> Table:
    table = Table("GPU", box=None, expand=True, caption=f"{taken[0].time_s:,.0f} s. Ctrl-C gives the verdict.")
    for header in _BARS.values():
        table.add_column(header, ratio=1, no_wrap=True)
    for history, sample in zip(watcher.histories, taken, strict=True):
        meter, values = history.meter, [getattr(sample, name) for name in _BARS]
        name = str(meter.index) if meter.mig_instance is None else f"{meter.index} MIG {meter.mig_instance}"
        table.add_row(name, *("not known" if value is None else f"{value:.0f}%" for value in values))
        table.add_row(
            "", *("" if value is None else ProgressBar(100, value, finished_style="bar.complete") for value in values)
        )
    return table
