"""Stands in for gemmscope.program.record.tracer, and for this_process beside it."""

import contextlib
import os
from pathlib import Path
from types import SimpleNamespace

_FOLDER = "GEMMSCOPE_TRACE_FOLDER"
_ROOT = str(Path(__file__).parents[2])
_open = []


def launch():
    """What a traced script calls in place of a kernel."""
    if _open:
        _open[-1][0].kernels += 1
    else:
        with Path(os.environ[_FOLDER], f"{os.getpid()}.launches").open("a") as file:
            file.write("x")


def watch():
    pass


@contextlib.contextmanager
def recorded():
    _open.append([SimpleNamespace(kernels=0)])
    yield _open[-1]


def environment(folder, *, sampled):
    return {_FOLDER: str(folder), "PYTHONPATH": _ROOT}


def has_begun(folder):
    return any(folder.glob("*.launches"))


def collect(folder, from_ns):
    files = folder.glob("*.launches")
    return [SimpleNamespace(kernels=file.stat().st_size, pid=int(file.stem)) for file in files]


def why_nothing(processes):
    return "" if any(process.kernels for process in processes) else "No kernel was recorded."


def trace_from(processes, ending, annotate=None):
    from tests.fakes import traces

    return traces.trace(traces.loop(sum(process.kernels for process in processes)), ending=ending)


def conditions(gpu, processes):
    from tests.fakes import made_up

    return made_up.conditions()


def reading(card, processes, ended_at):
    return block_reading(card)


def block_reading(card):
    from gemmscope.core.conditions import Reading

    return Reading()
