"""The command line. Results go to standard output, progress and warnings to standard error."""

import io
import pkgutil
import sys
from typing import NamedTuple

import typer

from gemmscope.core import paths
from gemmscope.core.version import __version__
from gemmscope.terminal.loading import Load


class _Command(NamedTuple):
    module: str
    """Its function has the command's name."""
    summary: str
    """For the list of commands, which cuts it at about 65 characters."""
    runs_a_script: bool = False
    """Whatever follows the script's name is the script's, and so is standard output."""


_COMMANDS = {
    "doctor": _Command("doctor.command", "Check the driver and the CUDA packages, and say what to fix."),
    "monitor": _Command("questions.monitor.command", "Watch whether a running job uses the tensor cores."),
    "gemm": _Command("questions.gemm.command", "Check and time some GEMMs."),
    "sweep": _Command("questions.sweep.command", "Time kernels against problem size."),
    "modes": _Command("questions.modes.command", "Run one GEMM under every cuBLAS math mode and compute type."),
    "shapes": _Command("program.commands.shapes", "Rank your own GEMM shapes by time, and find what to pad."),
    "bench": _Command("questions.bench.command", "Time gemmscope's kernels against cuBLAS."),
    "overlap": _Command("questions.overlap.command", "Run workloads on a stream each, and back to back."),
    "arrange": _Command("questions.arrange.command", "Find the fastest way to run two workloads."),
    "experts": _Command("questions.experts.command", "Find the fastest way to run the experts of a layer."),
    "urgent": _Command("questions.urgent.command", "Time a small kernel's wait behind a large GEMM."),
    "advise": _Command(
        "program.commands.advise", "Say what to change in your program, and what that saves.", runs_a_script=True
    ),
    "trace": _Command(
        "program.commands.trace", "Record every kernel and GEMM that a program launches.", runs_a_script=True
    ),
    "pipes": _Command("questions.pipes.command", "Measure issue rates, and which instructions share a pipe."),
    "shuffle": _Command("questions.shuffle.command", "Move data between a warp's lanes with an MMA or shfl.sync."),
    "report": _Command("cli.report", "Write a run as HTML, CSV or a Perfetto trace."),
    "compare": _Command("questions.compare.command", "Compare runs. Exits 1 if a later one is slower."),
}


def _dashboard(
    context: typer.Context,
    port: int = typer.Option(8501, min=1, max=65535, help="The dashboard's port."),
    load: Load = None,
    version: bool = typer.Option(False, "--version", help="Print the version."),
) -> None:
    """See how tensor-core and CUDA-core GEMMs really run. With no command, opens the dashboard."""
    command = _COMMANDS.get(context.invoked_subcommand or "")
    # Results hold µ, × and users' names.
    if isinstance(sys.stdout, io.TextIOWrapper) and not (command and command.runs_a_script):
        sys.stdout.reconfigure(encoding="utf-8")
    if version:
        print(f"gemmscope {__version__}")
        raise typer.Exit
    if context.invoked_subcommand is None:
        sys.path.insert(0, str(paths.APP_DIR))
        pkgutil.resolve_name("dashboard.serve:main")(port)


def _app(arguments: list[str]) -> typer.Typer:
    """Only a command that is named is imported: pandas, Plotly and pydantic would make `--help` take a second."""
    app = typer.Typer(
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    app.callback(invoke_without_command=True)(_dashboard)
    for name, (module, summary, runs_a_script) in _COMMANDS.items():
        function = pkgutil.resolve_name(f"gemmscope.{module}:{name}") if name in arguments else lambda: None
        settings = {"allow_interspersed_args": not runs_a_script}
        app.command(name, short_help=summary, context_settings=settings)(function)
    return app


def main(arguments: list[str] | None = None) -> None:
    """Bad input exits 2 and a failed measurement 1, each with a message."""
    try:
        _app(sys.argv[1:] if arguments is None else arguments)(arguments, prog_name="gemmscope")
    except Exception as error:
        from pydantic import ValidationError

        from gemmscope.core.base import MeasurementError, Refusal, explain
        from gemmscope.core.wording import printable

        if not isinstance(error, Refusal | ValidationError | OSError | MeasurementError):
            raise
        print(f"gemmscope: {printable(explain(error))}", file=sys.stderr)
        sys.exit(1 if isinstance(error, MeasurementError) else 2)
