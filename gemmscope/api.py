"""gemmscope for scripts and notebooks. Each function is the command of its name; docs/python.md describes them."""

import contextlib
import functools
import os
import threading
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from pydantic import ValidationError

from gemmscope.core import paths, user_file
from gemmscope.core.base import MeasurementError, Refusal, explain
from gemmscope.core.conditions import Method
from gemmscope.core.gemm import Gemm
from gemmscope.core.run import Run, Spec
from gemmscope.doctor.checks import NoGpu, open_gpus
from gemmscope.program import advising, following
from gemmscope.program.advise.measure import has_points
from gemmscope.program.advise.spec import AdviseRun
from gemmscope.program.read import asking
from gemmscope.program.read.tally import Tally
from gemmscope.program.result import ProgramResult, result_of
from gemmscope.program.shapes.spec import FileSource, PresetSource
from gemmscope.program.trials.starting import COMPILE_LIMIT_SECONDS
from gemmscope.questions.compare.comparison import compare as compare
from gemmscope.questions.experts.spec import USUAL_LAYER, USUAL_STREAMS, ExpertsSpec
from gemmscope.questions.gemm.spec import GemmListSpec
from gemmscope.questions.modes.spec import ModesSpec
from gemmscope.questions.monitor.spec import MonitorSpec
from gemmscope.questions.monitor.watching import Watcher
from gemmscope.questions.overlap.spec import OverlapSpec
from gemmscope.questions.sweep.spec import DEFAULT_SIZES, SweepSpec
from gemmscope.runner.gpu_queue import GpuQueue
from gemmscope.runner.ranks import chosen_gpu
from gemmscope.runs import saved
from gemmscope.runs.result import Result

_Path = str | os.PathLike[str]
_Notation = str | Iterable[str]
_opening = threading.Lock()


@contextlib.contextmanager
def _plain_errors() -> Iterator[None]:
    try:
        yield
    except ValidationError as error:
        raise Refusal(explain(error)) from None


@_plain_errors()
def gemm(
    *gemms: _Notation,
    sustained: bool = False,
    cold: bool = False,
    zeros: bool = False,
    load: _Path | None = None,
    gpu: int | None = None,
) -> Result:
    """Check and time GEMMs, as in `gemm("cublas:f16:4096", "wgmma:f16:4096")`."""
    _use(load)
    return _measure(GemmListSpec.parse(_strings(gemms), Method.from_flags(sustained, cold, zeros)), gpu)


@_plain_errors()
def sweep(
    *series: _Notation,
    sizes: str | int | Iterable[int] = DEFAULT_SIZES,
    axis: str = "square",
    sustained: bool = False,
    cold: bool = False,
    zeros: bool = False,
    load: _Path | None = None,
    gpu: int | None = None,
) -> Result:
    """Time kernels against problem size, as in `sweep("cublas:f16", "cublas:f32", sizes="256..8192")`."""
    _use(load)
    listed = ", ".join(map(str, sizes)) if isinstance(sizes, Iterable) and not isinstance(sizes, str) else str(sizes)
    return _measure(SweepSpec.parse(_strings(series), listed, axis, Method.from_flags(sustained, cold, zeros)), gpu)


@_plain_errors()
def overlap(
    *workloads: _Notation,
    match: bool = False,
    curve: bool = False,
    stamps: bool = False,
    counters: bool = False,
    rounds: int = 7,
    load: _Path | None = None,
    gpu: int | None = None,
) -> Result:
    """Run workloads on a stream each, and back to back, as in `overlap("cublas:bf16:8192", "h2d:64MiB")`."""
    _use(load)
    settings = {"match": match, "curve": curve, "stamps": stamps, "counters": counters, "rounds": rounds}
    return _measure(OverlapSpec.parse(_strings(workloads), **settings), gpu)


@_plain_errors()
def experts(
    gemm: str = USUAL_LAYER,
    *,
    streams: int = USUAL_STREAMS,
    torch: bool = False,
    load: _Path | None = None,
    gpu: int | None = None,
) -> Result:
    """Time the ways to run a layer's experts, as in `experts("cublas:bf16:256x1536x2048:groups=128")`."""
    _use(load)
    return _measure(ExpertsSpec.parse(gemm, streams, torch), gpu)


@_plain_errors()
def modes(
    gemm: str | None = None,
    *,
    a: _Path | np.ndarray | None = None,
    b: _Path | np.ndarray | None = None,
    tolerance: float | None = None,
    sustained: bool = False,
    cold: bool = False,
    zeros: bool = False,
    gpu: int | None = None,
) -> Result:
    """Run one GEMM under every cuBLAS math mode and compute type, as in `modes("cublas:f32:4096")`.

    With `a` and `b`, NumPy arrays or .npy files, it runs your own matrices in every precision.
    With `tolerance`, the verdict names the fastest setting whose relative error is within it.
    """
    method = Method.from_flags(sustained, cold, zeros)
    return _measure(ModesSpec.parse(gemm, method, _source(a), _source(b), tolerance), gpu)


@_plain_errors()
def shapes(
    *sources: _Notation | _Path | pd.DataFrame,
    preset: str | None = None,
    tokens: int | None = None,
    backward: bool = False,
    dtype: str | None = None,
    column_major: bool = False,
    kernel: str = "cublas",
    load: _Path | None = None,
    sustained: bool = False,
    cold: bool = False,
    zeros: bool = False,
    gpu: int | None = None,
) -> Result:
    """Rank GEMMs by count × time, and find what to pad.

    They come from a file, a DataFrame with M, N and K columns, strings in the notation, or a preset such as "gpt2".
    """
    _use(load)
    read = functools.partial(
        asking.shapes, preset=preset, tokens=tokens, backward=backward, dtype=dtype, column_major=column_major
    )
    source: FileSource | PresetSource
    match sources:
        case []:
            source, understood = read(None)
        case [pd.DataFrame() as frame]:
            source, understood = read("-", content=frame.to_csv(index=False).encode())
        case [os.PathLike() | str() as file] if ":" not in os.fspath(file) or Path(paths.expanded(file)).exists():
            source, understood = read(paths.expanded(file))
        case _:
            if preset or tokens is not None or backward or dtype or column_major:
                raise Refusal("GEMMs in the notation take no preset, tokens, backward, dtype or column_major")
            tally = Tally()
            for notation in _strings(sources):
                tally.add(Gemm.parse(notation))
            source, understood = FileSource(file="-"), tally.understood("a list")
    result = _measure(understood.on(kernel.lower()).spec(source, Method.from_flags(sustained, cold, zeros)), gpu)
    result.warnings += [f"Skipped {row}" for row in understood.skipped]
    return result


@_plain_errors()
def advise(
    program: _Path,
    *arguments: _Path | int | float,
    trials: bool = False,
    module: bool = False,
    skip: float = 0,
    duration: float = 0,
    tokens: int | None = None,
    backward: bool = False,
    dtype: str | None = None,
    column_major: bool = False,
    gpu: int | None = None,
) -> ProgramResult:
    """Say where a program's step goes and what to change, as in `advise("train.py", "--steps", 20)`.

    `program` may also be a trace, log, table or config.json. A trace needs no GPU.
    `trials` is the command's `--try`: it alters the running program, and ends it early.
    """
    given = (str(word) if isinstance(word, int | float) else os.fspath(word) for word in arguments)
    words = [paths.expanded(program), *given]
    reading = advising.Reading(tokens, backward, dtype, column_major)
    if source := advising.file_to_read(words, reading, module=module, run_options=bool(skip or duration or trials)):
        return _advice_on(advising.of_file(source), gpu)
    limit = COMPILE_LIMIT_SECONDS if trials else None
    followed = following.run(words, module=module, skip=skip, duration=duration, compile_limit=limit)
    if not (subject := advising.of_program(followed)):
        raise MeasurementError(followed.ran.why_no_run)
    return _advice_on(subject, gpu)


def _advice_on(subject: advising.Subject, gpu: int | None) -> ProgramResult:
    unreplayed = subject.earlier or AdviseRun.without_replays(subject.spec)
    try:
        result = ProgramResult(unreplayed if unreplayed and not has_points(subject.spec) else _run(subject.spec, gpu))
    except NoGpu as error:
        if not unreplayed:
            raise
        result = ProgramResult(unreplayed)
        result.warnings.append(f"Nothing was replayed now, since there is no GPU to use: {error}")
    result.warnings += [f"Skipped {row}" for row in subject.skipped]
    return result


@_plain_errors()
def monitor(duration: float = 5, *, gpu: int | None = None) -> Result:
    """Watch whatever runs on this box for `duration` seconds: on every GPU, or on one, as nvidia-smi numbers them."""
    watcher = Watcher(MonitorSpec(duration=duration, gpu=gpu))
    try:
        for _ in watcher.samples():
            pass
    except KeyboardInterrupt:
        saved.keep_and_tell(watcher.run())
        raise
    return Result(watcher.run())


def load(run: _Path) -> Result:
    """Open a run file, or a saved or recorded run by its id. It needs no GPU."""
    return result_of(saved.find(run))


def _use(file: _Path | None) -> None:
    if file:
        user_file.use(Path(file))


def _source(matrix: _Path | np.ndarray | None) -> Path | np.ndarray | None:
    if matrix is None:
        return None
    return Path(matrix) if isinstance(matrix, str | os.PathLike) else np.asarray(matrix)


def _strings(arguments: Iterable[object]) -> list[str]:
    """Each argument is a string or a list of them."""
    strings = []
    for group in arguments:
        for item in group if isinstance(group, Iterable) and not isinstance(group, str) else [group]:
            if not isinstance(item, str):
                raise Refusal(f"{item!r:.60} is not a string in the notation, such as 'cublas:f16:4096'")
            strings.append(item)
    return strings


@functools.cache
def _queues() -> list[GpuQueue]:
    """They stay open, so that only the first call waits for a worker. An idle worker ends by itself."""
    return open_gpus()


def _measure(spec: Spec, gpu: int | None) -> Result:
    return Result(_run(spec, gpu))


def _run(spec: Spec, gpu: int | None) -> Run:
    with _opening:
        queues = _queues()
    queue = queues[chosen_gpu(gpu, len(queues))]
    job = queue.submit(spec)
    try:
        job.wait()
    except KeyboardInterrupt:
        queue.stop(job)
        job.wait()
        if job.run:
            saved.keep_and_tell(job.run)
        raise
    run = job.outcome()
    if not run.results:
        kind = Refusal if all(failure.refused for failure in run.failures) else MeasurementError
        raise kind("; ".join(map(str, run.failures[:3])))
    return run
