"""The user's own GEMMs, from whatever file they have: a trace, a log, a table or a model's configuration."""

import contextlib
import gzip
import io
import re
import zlib
from collections.abc import Iterator
from typing import BinaryIO

import charset_normalizer
import pyarrow

from gemmscope.core.base import Refusal
from gemmscope.core.run import Run
from gemmscope.program.advise.spec import AdviseRun
from gemmscope.program.read import huggingface, logs, profiler, runs, table, tunableop
from gemmscope.program.read.tally import Understood
from gemmscope.program.shapes.spec import FileSource
from gemmscope.program.trace.spec import TraceRun
from gemmscope.runs import store

MOST_BYTES = 200 * 2**20
MOST_TRACE_BYTES = 2**30
"""For a PyTorch profiler trace."""
LIMITS = (
    f"Unpacked, a profiler trace may have {MOST_TRACE_BYTES // 2**30} GB, and other files {MOST_BYTES // 2**20} MB."
)

_ENCODINGS = ["utf_8", "cp1252", "utf_16"]
_JSON = re.compile(rb"(\xef\xbb\xbf)?\s*\{")
_RUN_FILE = re.compile(rb'(\xef\xbb\xbf)?\s*\{(?=.*"format"\s*:)(?=.*"experiment"\s*:)', re.DOTALL)


def read(content: bytes, source: FileSource) -> Understood:
    """Raises Refusal, with the cause, for a file that is past a limit or gives no shape."""
    with _named(source):
        content = _unpacked(content)
        if profiler.is_trace(content):
            return profiler.parse(content).understood()
        if _RUN_FILE.match(content):
            return runs.understood(store.loads(content))
        # A log is searched as bytes, since the program's own output in it may be in any encoding.
        return logs.read(content) or _read_text(_as_utf8(content), source)


def run_in(file: BinaryIO, name: str) -> Run:
    """One of gemmscope's runs, or a trace of PyTorch's profiler as one. Either may be compressed."""
    content = _unpacked(within_limit(file))
    if profiler.is_trace(content):
        return profiler.parse(content).run(name)
    if not _JSON.match(content) and _holds_gemms(content):
        raise Refusal("it lists GEMMs and holds no measurement: `gemmscope advise -o run.json` on it makes a run")
    return store.loads(content)


def read_trace(content: bytes, name: str) -> TraceRun | AdviseRun:
    with _named(name):
        run = run_in(io.BytesIO(content), name)
        if not isinstance(run, TraceRun | AdviseRun):
            raise Refusal(f"that is a run of {run.experiment}, which the Runs page opens")
        return run


def read_any(content: bytes, source: FileSource) -> TraceRun | AdviseRun | Understood:
    """With its timeline, where the file has one."""
    with _named(source):
        content = _unpacked(content)
        if profiler.is_trace(content):
            events = profiler.parse(content)
            return events.run(str(source)) if events.has_kernels else events.understood()
        if _RUN_FILE.match(content):
            run = store.loads(content)
            return run if isinstance(run, TraceRun | AdviseRun) else runs.understood(run)
    return read(content, source)


def within_limit(file: BinaryIO | gzip.GzipFile) -> bytes:
    """Its content, or enough of it to tell that it is past the limit for its kind."""
    content = io.BytesIO()
    content.write(file.read(profiler.HEADER_BYTES))
    most = _limit(content.getvalue())
    while content.tell() <= most and content.write(file.read(2**22)):
        pass
    return content.getvalue()


@contextlib.contextmanager
def _named(source: FileSource | str) -> Iterator[None]:
    try:
        yield
    except Refusal as error:
        raise Refusal(f"cannot read {source}: {error}") from None


def _unpacked(content: bytes) -> bytes:
    if content.startswith(b"\x1f\x8b"):
        try:
            content = within_limit(gzip.GzipFile(fileobj=io.BytesIO(content)))
        except (OSError, EOFError, zlib.error) as error:
            raise Refusal(f"it is a gzip file that is damaged or cut short ({error})") from None
    elif content.startswith(b"\x28\xb5\x2f\xfd"):
        try:
            content = within_limit(pyarrow.input_stream(pyarrow.py_buffer(content), compression="zstd"))
        except OSError as error:
            raise Refusal(f"it is a Zstandard file that is damaged or cut short ({error})") from None
    if len(content) > (most := _limit(content)):
        remedy = ": profile fewer steps" if profiler.is_trace(content) else "" if _JSON.match(content) else ": split it"
        raise Refusal(f"it is larger than {most // 2**20:,} MB, which is the limit{remedy}")
    return content


def _holds_gemms(content: bytes) -> bool:
    try:
        return bool(read(content[: profiler.HEADER_BYTES], FileSource(file="it")).shapes)
    except Refusal:
        return False


def _limit(start: bytes) -> int:
    return MOST_TRACE_BYTES if profiler.is_trace(start) else MOST_BYTES


def _as_utf8(content: bytes) -> bytes:
    # With no sample to judge by, valid UTF-8 always wins. Judged, a short Chinese name loses to Windows-1252.
    text = charset_normalizer.from_bytes(content, steps=1, chunk_size=1, threshold=100, cp_isolation=_ENCODINGS).best()
    if text is None:
        raise Refusal("it is not text: save a spreadsheet as CSV, and unpack an archive other than gzip or Zstandard")
    return str(text).encode()


def _read_text(content: bytes, source: FileSource) -> Understood:
    return (
        logs.read(content)
        or huggingface.read(content, source)
        or tunableop.read(content)
        or table.read(content, source)
    )
