"""From the user's program or file to what `advise` measures. Nothing here prints or exits."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from gemmscope.core.base import Refusal
from gemmscope.program.advise.spec import AdviseRun, AdviseSpec
from gemmscope.program.following import Followed
from gemmscope.program.read import asking, files
from gemmscope.program.read.tally import Skipped, Understood
from gemmscope.program.record import programs
from gemmscope.program.shapes.spec import FileSource


class Reading(NamedTuple):
    """How to read a table or a config.json."""

    tokens: int | None = None
    backward: bool = False
    dtype: str | None = None
    column_major: bool = False


class Subject(NamedTuple):
    spec: AdviseSpec
    earlier: AdviseRun | None = None
    """The advice that the file itself holds."""
    skipped: Sequence[Skipped] = ()
    """The rows of the file that could not be read."""


def file_to_read(words: Sequence[str], reading: Reading, *, module: bool, run_options: bool) -> FileSource | None:
    """None where `words` name a program. Refuses the options that belong to the other kind."""
    name, *arguments = words
    if module or programs.is_program(name):
        if reading != Reading():
            raise Refusal("--column-major, --dtype, --tokens and --backward are for a table or a config.json")
        return None
    if not (name == "-" or Path(name).exists()):
        raise Refusal(f"there is no file or command {name}")
    if arguments or run_options:
        raise Refusal(
            f"{name} is read, not run, so it takes no arguments and no option for a program. Options go before it"
        )
    return asking.file_source(name, **reading._asdict())


def of_file(source: FileSource) -> Subject:
    found = files.read_any(asking.content_of(source.file), source)
    if isinstance(found, Understood):
        asking.check_tokens(source, found)
        return Subject(AdviseSpec(source=source, shapes=found.shapes, notes=found.notes), skipped=found.skipped)
    if isinstance(found, AdviseRun):
        return Subject(found.spec.model_copy(update={"source": source}), found)
    return Subject(AdviseSpec(source=source, traced=found))


def of_program(followed: Followed) -> Subject | None:
    """None where nothing was recorded, for the reason in `ran.why_no_run`."""
    if not (run := followed.ran.run):
        return None
    measured = {"trials": followed.trials, "untraced_step": followed.untraced_step, "notes": followed.notes}
    return Subject(AdviseSpec.of_trace(run).model_copy(update=measured))
