"""Running the user's file, so that whatever goes wrong in it is reported with its file and line."""

import functools
import sys
import threading
import traceback
from collections.abc import Callable, Iterable
from pathlib import Path
from types import FrameType, ModuleType
from typing import Any, TypeVar

from gemmscope.core import interruption, user_file
from gemmscope.core.base import Fault, MeasurementError, Refusal
from gemmscope.core.conditions import POINT_SECONDS
from gemmscope.core.declaring import MARK
from gemmscope.gpu.current import current

PATIENCE_SECONDS = POINT_SECONDS - 10
_MODULE = "gemmscope_user_file"

Result = TypeVar("Result")

_version: list[tuple[Path | None, bytes, bytes]] = []


def refresh() -> bool:
    """Take the file as it is now, and say whether it has changed. A run calls this once, so that it has one version."""
    try:
        latest = user_file.path(), user_file.source(), user_file.version()
    except Refusal:
        # A run of built-in kernels does not need the file, and `functions` reports it for the others.
        latest = None, b"", b""
    changed = _version != [latest]
    if changed:
        _version[:] = [latest]
        _load.cache_clear()
    return changed


def functions() -> dict[str, Callable[..., Any]]:
    """The decorated functions, by their names in the notation."""
    if not _version:
        refresh()
    file, source, _ = _version[0]
    if file is None:
        user_file.source()
        raise Refusal("it is none of gemmscope's kernels. For one of your own, name its file with --load")
    return _load(file, source)


def first_call(action: Callable[[], Result], function: Callable[..., Any] | None = None) -> Result:
    """Run what may compile, tune, fault or never return, and wait for the GPU.

    It runs in the thread that will launch, since PyTorch keeps its grad mode and default device for each thread.
    """
    gpu, caller = current(), threading.current_thread()
    hangs = f"it had not finished after {PATIENCE_SECONDS} s, so it hangs or is still compiling"
    watch = threading.Timer(PATIENCE_SECONDS, lambda: interruption.give_up(f"{running_at(caller, function)}: {hangs}"))
    watch.start()
    try:
        result = action()
        gpu.synchronize()
    except (Exception, SystemExit) as error:
        failure = failure_of(error, function)
        try:
            gpu.synchronize()
        except Exception:
            raise Fault(str(failure)) from None
        raise failure from None
    finally:
        watch.cancel()
    return result


def failure_of(error: BaseException, function: Callable[..., Any] | None) -> Exception:
    if isinstance(error, Refusal | MeasurementError):
        return error
    where = _innermost(traceback.walk_tb(error.__traceback__), function)
    if isinstance(error, SyntaxError) and error.filename:
        where = f"{Path(error.filename).name}:{error.lineno}"
    return MeasurementError(f"{where}: {type(error).__name__}: {str(error).strip()[:600]}".removesuffix(": "))


def running_at(thread: threading.Thread, function: Callable[..., Any] | None) -> str:
    frame = sys._current_frames().get(thread.ident or 0)
    return _innermost(reversed(list(traceback.walk_stack(frame))) if frame else (), function)


def defined_at(function: Callable[..., Any] | None) -> str:
    code = getattr(function, "__code__", None)
    line = f":{code.co_firstlineno}" if code and Path(code.co_filename) == _file() else ""
    return f"{_file().name}{line}"


def _innermost(frames: Iterable[tuple[FrameType, int]], function: Callable[..., Any] | None) -> str:
    own = [(Path(frame.f_code.co_filename), line) for frame, line in frames]
    places = [f"{file.name}:{line}" for file, line in own if file.parent == _file().parent]
    return places[-1] if places else defined_at(function)


def _file() -> Path:
    return _version[0][0] or Path()


@functools.cache
def _load(file: Path, source: bytes) -> dict[str, Callable[..., Any]]:
    if str(file.parent) not in sys.path:
        sys.path.append(str(file.parent))
    # The Python files beside it are the user's too, and may have changed with it.
    for name, loaded in list(sys.modules.items()):
        if name != "__main__" and getattr(loaded, "__dict__", {}).get("__file__") == str(file.parent / f"{name}.py"):
            del sys.modules[name]
    module = sys.modules[_MODULE] = ModuleType(_MODULE)
    module.__file__ = str(file)
    first_call(lambda: exec(compile(source, str(file), "exec"), vars(module)))
    found = {name.lower(): value for name, value in vars(module).items() if MARK in getattr(value, "__dict__", ())}
    for name, function in found.items():
        user_file.require_free(name, defined_at(function))
    return found
