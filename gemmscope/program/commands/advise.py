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
from gemmscope.program import advising, following
from gemmscope.program.advise import figures, text
from gemmscope.program.advise import verdict as analysis
from gemmscope.program.advise.measure import has_points
from gemmscope.program.advise.spec import AdviseRun, AdviseSpec
from gemmscope.program.commands import running
from gemmscope.program.trials.starting import COMPILE_LIMIT_SECONDS
from gemmscope.program.trials.text import as_text
from gemmscope.runner.ranks import output_path
from gemmscope.runs import saved, store
from gemmscope.terminal.execute import Common, execute
from gemmscope.terminal.groups import with_groups
from gemmscope.terminal.output import (
    tolerating_a_closed_pipe,
    warn,
)


@with_groups
def advise(
    script: Annotated[
        str,
        typer.Argument(help="A Python script or a command to run, or a trace, log, table or config.json to read."),
    ],
    arguments: running.Arguments = None,
    try_remedies: Annotated[
        bool,
        typer.Option("--try", help="Time remedies in the running PyTorch program. This alters it, and ends it early."),
    ] = False,
    compile_limit: Annotated[
        float | None,
        typer.Option(min=1, metavar="SECONDS", help=f"For each trial of --try; {COMPILE_LIMIT_SECONDS} by default."),
    ] = None,
    module: running.Module = False,
    skip: running.Skip = 0,
    duration: running.Duration = 0,
    column_major: Annotated[bool, typer.Option("--column-major", help="A table holds cuBLAS's arguments.")] = False,
    dtype: Annotated[str | None, typer.Option(help="The precision of a config.json, or of rows without one.")] = None,
    tokens: Annotated[int | None, typer.Option(help="A config.json's batch size times sequence length.")] = None,
    backward: Annotated[bool, typer.Option("--backward", help="Add a config.json's backward pass.")] = False,
    *,
    common: Common,
) -> None:
    """Run or read a program, replay its GEMMs, and measure what each remedy saves. Options go before its name."""
    words = [script, *(arguments or ())]
    if compile_limit and not try_remedies:
        raise Refusal("--compile-limit is for --try")
    running.check_output(common.output, words)
    reading = advising.Reading(tokens, backward, dtype, column_major)
    if source := advising.file_to_read(
        words, reading, module=module, run_options=bool(skip or duration or try_remedies)
    ):
        _replay(advising.of_file(source), common)
        return
    # With --csv, standard output holds the table alone.
    stdout = 2 if common.csv else None
    limit = (compile_limit or COMPILE_LIMIT_SECONDS) if try_remedies else None
    followed = following.run(words, module=module, skip=skip, duration=duration, stdout=stdout, compile_limit=limit)
    advise_on(followed, common)


def advise_on(followed: following.Followed, common: Common) -> None:
    """Exits with the program's status, if that failed."""
    ran = followed.ran
    if not (subject := advising.of_program(followed)):
        if followed.trials and followed.trials.baseline and not common.csv:
            print(as_text(followed.trials))
        print(f"gemmscope: {ran.why_no_run}", file=sys.stderr)
        sys.exit(ran.status or 1)
    if not common.csv:
        print()
    if ran.terminated and has_points(subject.spec):
        notes = (*subject.spec.notes, "A signal ended gemmscope before the replays, which measure what a change saves")
        subject = subject._replace(spec=subject.spec.model_copy(update={"notes": notes}))
    _replay(subject, common, recorded_now=True, measure=not ran.terminated)
    sys.exit(ran.status)


def _replay(subject: advising.Subject, common: Common, *, recorded_now: bool = False, measure: bool = True) -> None:
    running.use_utf8()
    spec = subject.spec
    for skipped in subject.skipped:
        print(printable(f"Skipped {skipped}."), file=sys.stderr)
    try:
        if measure and has_points(spec):
            execute(spec, **common._asdict(), printer=_show_run)
            return
    except NoGpu as error:
        if subject.earlier:
            print("Warning: there is no GPU to use, so these are the savings that the file holds.", file=sys.stderr)
            if common.output:
                store.save(subject.earlier, output_path(common.output, 0))
            _show_run(subject.earlier, csv=common.csv)
            return
        print(f"Warning: no saving is measured, since there is no GPU to use: {printable(str(error))}", file=sys.stderr)
    except (MeasurementError, Refusal) as error:
        _save_without_replays(spec, common.output, recorded_now)
        if not spec.trials:
            raise
        # The trials took minutes, and stand without the replays.
        _show(analysis.advise(spec), None, csv=common.csv)
        raise type(error)(f"the trials are shown without replays: {error}") from None
    _save_without_replays(spec, common.output, recorded_now)
    _show(analysis.advise(spec), None, csv=common.csv)


def _save_without_replays(spec: AdviseSpec, output: Path | None, recorded_now: bool) -> None:
    """The trace is the run, unless steps were timed in the program."""
    run = AdviseRun.without_replays(spec) if spec.trials or spec.untraced_step else spec.traced
    if run and recorded_now:
        saved.keep_and_tell(run)
    if run and output:
        store.save(run, output_path(output, 0))
    elif output:
        print(f"Warning: nothing was measured, so there is no run to write to {output}.", file=sys.stderr)


def _show_run(run: Run, *, csv: bool) -> None:
    assert isinstance(run, AdviseRun)
    _show(analysis.of_run(run), run, csv=csv)
    for failure in run.failures:
        print(printable(str(failure)), file=sys.stderr)


def _show(advice: analysis.Advice, run: AdviseRun | None, *, csv: bool) -> None:
    with tolerating_a_closed_pipe():
        sys.stdout.write(spreadsheet.to_csv(figures.table_of(advice)) if csv else f"{text.as_text(advice, run)}\n")
    warn([*analysis.cautions(advice), *(cautions.warnings(run) if run else ())])
