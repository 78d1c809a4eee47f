"""The command that says what to change in the user's own program."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from gemmscope.core.base import MeasurementError, Refusal
from gemmscope.core.run import Run
from gemmscope.core.wording import printable
from gemmscope.doctor.checks import NoGpu
from gemmscope.present import cautions, spreadsheet
from gemmscope.program.advise import figures
from gemmscope.program.advise import verdict as analysis
from gemmscope.program.advise.measure import has_points
from gemmscope.program.advise.remedies import candidates
from gemmscope.program.advise.spec import AdviseRun, AdviseSpec
from gemmscope.program.commands import running
from gemmscope.program.read import asking, files
from gemmscope.program.read.tally import Understood
from gemmscope.program.record import programs
from gemmscope.program.shapes.spec import MOST_NOTES, FileSource
from gemmscope.program.trace.spec import TraceRun
from gemmscope.runner.ranks import output_path
from gemmscope.runs import saved, store
from gemmscope.terminal.execute import Common, execute, tolerating_a_closed_pipe
from gemmscope.terminal.groups import with_groups


@with_groups
def advise(
    script: Annotated[
        str,
        typer.Argument(help="A Python script or a command to run, or a trace, log, table or config.json to read."),
    ],
    arguments: running.Arguments = None,
    module: running.Module = False,
    skip: running.Skip = 0,
    column_major: Annotated[bool, typer.Option("--column-major", help="A table holds cuBLAS's arguments.")] = False,
    dtype: Annotated[str | None, typer.Option(help="The precision of a config.json, or of rows without one.")] = None,
    tokens: Annotated[int | None, typer.Option(help="A config.json's batch size times sequence length.")] = None,
    backward: Annotated[bool, typer.Option("--backward", help="Add a config.json's backward pass.")] = False,
    *,
    common: Common,
) -> None:
    """Run or read a program, replay its GEMMs, and measure what each remedy saves. Options go before its name."""
    words = [script, *(arguments or ())]
    running.check_output(common.output, words)
    if not (module or programs.is_program(script)):
        if not (script == "-" or Path(script).exists()):
            raise Refusal(f"there is no file or command {script}")
        if arguments or skip:
            raise Refusal(f"{script} is read, not run, so it takes no --skip and no arguments. Options go before it")
        source = asking.file_source(script, tokens=tokens, backward=backward, dtype=dtype, column_major=column_major)
        spec, earlier = _read(source)
        _replay(spec, common, earlier=earlier)
        return
    if column_major or dtype or tokens is not None or backward:
        raise Refusal("--column-major, --dtype, --tokens and --backward are for a table or a config.json")
    # With --csv, standard output holds the table alone.
    advise_on(programs.run(words, module=module, skip=skip, stdout=2 if common.csv else None), common)


def advise_on(ran: programs.Ran, common: Common) -> None:
    """Exits with the program's status, if that failed."""
    if ran.run:
        spec = candidates.spec_of(ran.run)
    elif ran.log:
        understood = files.read(ran.log, FileSource(file=f"the cuBLASLt log of {ran.spec.script:.200}"))
        spec = AdviseSpec(source=ran.spec, shapes=understood.shapes, notes=_notes(understood, ran))
    else:
        print(f"gemmscope: {ran.why_no_run}", file=sys.stderr)
        sys.exit(ran.status or 1)
    if not common.csv:
        print()
    _replay(spec, common, recorded_now=True, measure=not ran.terminated)
    sys.exit(ran.status)


def _notes(understood: Understood, ran: programs.Ran) -> tuple[str, ...]:
    native = "A native program gives only its cuBLASLt log, with no times to check the replays against"
    skipped = ["--skip leaves nothing out of a log"] if ran.spec.skip else []
    graphs = "A call captured in a CUDA graph is logged once, however often it runs"
    others = [graphs if note.startswith(graphs) else note for note in understood.notes]
    return (native, *skipped, *others)[:MOST_NOTES]


def _read(source: FileSource) -> tuple[AdviseSpec, AdviseRun | None]:
    """With the run itself, if the file holds advice."""
    found = files.read_any(asking.content_of(source.file), source)
    if isinstance(found, Understood):
        asking.check_tokens(source, found)
        for skipped in found.skipped:
            print(printable(f"Skipped {skipped}."), file=sys.stderr)
        return AdviseSpec(source=source, shapes=found.shapes, notes=found.notes), None
    if isinstance(found, AdviseRun):
        return found.spec.model_copy(update={"source": source}), found
    return AdviseSpec(source=source, traced=found), None


def _replay(
    spec: AdviseSpec,
    common: Common,
    *,
    recorded_now: bool = False,
    measure: bool = True,
    earlier: AdviseRun | None = None,
) -> None:
    running.use_utf8()
    try:
        if measure and has_points(spec):
            execute(spec, **common._asdict(), printer=_show_run)
            return
    except NoGpu as error:
        if earlier:
            print("Warning: there is no GPU to use, so these are the savings that the file holds.", file=sys.stderr)
            _show_run(earlier, csv=common.csv)
            return
        print(f"Warning: no saving is measured, since there is no GPU to use: {printable(str(error))}", file=sys.stderr)
    except (MeasurementError, Refusal):
        _save_trace(spec.traced, common.output, recorded_now)
        raise
    _save_trace(spec.traced, common.output, recorded_now)
    _show(analysis.advise(spec), None, csv=common.csv)


def _save_trace(traced: TraceRun | None, output: Path | None, recorded_now: bool) -> None:
    """Where nothing was replayed, the trace is the run."""
    if traced and recorded_now:
        saved.keep_and_tell(traced)
    if traced and output:
        store.save(traced, output_path(output, 0))
    elif output:
        print(f"Warning: nothing was measured, so there is no run to write to {output}.", file=sys.stderr)


def _show_run(run: Run, *, csv: bool) -> None:
    assert isinstance(run, AdviseRun)
    _show(analysis.of_run(run), run, csv=csv)
    for failure in run.failures:
        print(printable(f"{failure.subject}: {failure.message}"), file=sys.stderr)


def _show(advice: analysis.Advice, run: AdviseRun | None, *, csv: bool) -> None:
    with tolerating_a_closed_pipe():
        sys.stdout.write(spreadsheet.to_csv(figures.table_of(advice)) if csv else f"{figures.as_text(advice, run)}\n")
    for warning in (*analysis.cautions(advice), *(cautions.warnings(run) if run else ())):
        print(f"Warning: {printable(warning)}.", file=sys.stderr)
