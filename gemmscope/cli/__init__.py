"""The command line. Results go to standard output, progress and warnings to standard error."""

import io
import os
import sys

import typer
from pydantic import ValidationError

from gemmscope import __version__, paths
from gemmscope.analysis.wording import printable
from gemmscope.cli import bench, doctor, overlap, pipes, runs, shapes, shuffle, throughput, trace, urgent
from gemmscope.model.base import MeasurementError, Refusal, explain

_app = typer.Typer(
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
_app.command()(doctor.doctor)
_app.command()(throughput.gemm)
_app.command()(throughput.sweep)
_app.command()(throughput.modes)
_app.command()(shapes.shapes)
_app.command()(bench.bench)
_app.command()(overlap.overlap)
_app.command()(overlap.arrange)
_app.command()(urgent.urgent)
_app.command(context_settings=trace.SETTINGS)(trace.trace)
_app.command()(pipes.pipes)
_app.command()(shuffle.shuffle)
_app.command()(runs.report)
_app.command()(runs.compare)


@_app.callback(invoke_without_command=True)
def _dashboard(
    context: typer.Context,
    port: int = typer.Option(8501, min=1, max=65535, help="The dashboard's port."),
    version: bool = typer.Option(False, "--version", help="Print the version."),
) -> None:
    """See how tensor-core and CUDA-core GEMMs really run. With no command, opens the dashboard."""
    # Results hold µ, × and users' names. A traced script keeps the stream as Python set it up.
    if isinstance(sys.stdout, io.TextIOWrapper) and context.invoked_subcommand != "trace":
        sys.stdout.reconfigure(encoding="utf-8")
    if version:
        print(f"gemmscope {__version__}")
        raise typer.Exit
    if context.invoked_subcommand is None:
        script = str(paths.APP_DIR / "app.py")
        os.execv(sys.executable, [sys.executable, "-m", "streamlit", "run", script, "--server.port", str(port)])


def main(arguments: list[str] | None = None) -> None:
    """Bad input exits 2 and a failed measurement 1, each with a message."""
    try:
        _app(arguments, prog_name="gemmscope")
    except (Refusal, ValidationError, OSError, MeasurementError) as error:
        print(f"gemmscope: {printable(explain(error))}", file=sys.stderr)
        sys.exit(1 if isinstance(error, MeasurementError) else 2)
