"""The file with the user's kernels and workloads. Here it is only read; the worker alone runs it."""

import ast
import contextlib
import os
from collections.abc import Iterable
from pathlib import Path

from gemmscope.core import paths
from gemmscope.core.base import Refusal
from gemmscope.core.declaring import USUAL_DTYPES
from gemmscope.core.notation import LOAD_VARIABLE
from gemmscope.core.registry import KERNELS, OPERATIONS, PEERS, USER

_SOURCES = (".py", ".cu", ".cuh", ".cpp", ".h", ".ptx")


def path() -> Path | None:
    return Path(paths.expanded(name)) if (name := os.environ.get(LOAD_VARIABLE)) else None


def use(file: Path) -> None:
    """For this process and its workers. Raises Refusal for a file that is missing or is not Python."""
    file = Path(paths.expanded(file)).absolute()
    _declared(file)
    os.environ[LOAD_VARIABLE] = str(file)


def source() -> bytes:
    """Empty without a file. Raises Refusal."""
    return _read(file) if (file := path()) else b""


def version() -> bytes:
    """Changes whenever the file is saved, or a source file beside it that it may import or read. Raises Refusal."""
    if not (file := path()):
        return b""
    saved = []
    # An editor may remove a file for a moment as it saves it.
    with contextlib.suppress(OSError):
        beside = (other for other in sorted(file.parent.iterdir()) if other.suffix in _SOURCES and other != file)
        saved = [(other.name, other.stat().st_mtime_ns) for other in beside if other.exists()]
    return _read(file) + repr(saved).encode()


def declared() -> dict[str, tuple[str, ...]]:
    """Each decorated function's precisions, by its name in the notation. A workload has none. Raises Refusal."""
    return _declared(file) if (file := path()) else {}


def name_if_used(notations: Iterable[str]) -> str:
    """The file's name, if any of these is one of its functions."""
    file, names = path(), {notation.partition(":")[0] for notation in notations}
    with contextlib.suppress(Refusal):
        if file and names & declared().keys():
            return file.name
    return ""


def require_free(name: str, place: str) -> None:
    if name in KERNELS or name in OPERATIONS or name in PEERS:
        raise Refusal(f"{place}: gemmscope has a {name} of its own, so give yours another name")


def _read(file: Path) -> bytes:
    try:
        return file.read_bytes()
    except OSError as error:
        raise Refusal(f"{file} cannot be read: {error.strerror}") from None


def _declared(file: Path) -> dict[str, tuple[str, ...]]:
    try:
        tree = ast.parse(_read(file))
    except SyntaxError as error:
        raise Refusal(f"{file.name}:{error.lineno or 1}: SyntaxError: {error.msg}") from None
    found = {}
    for function in (node for node in tree.body if isinstance(node, ast.FunctionDef)):
        for decorator in function.decorator_list:
            call = decorator if isinstance(decorator, ast.Call) else ast.Call(decorator, [], [])
            kind = ast.unparse(call.func).rpartition(".")[2]
            if ast.unparse(call.func).removesuffix(kind) in ("", *_prefixes(tree)) and kind in ("kernel", "workload"):
                require_free(function.name.lower(), f"{file.name}:{function.lineno}")
                found[function.name.lower()] = _dtypes(call) if kind == "kernel" else ()
    return found


def _prefixes(tree: ast.Module) -> list[str]:
    """How the file spells `gemmscope.`: Warp and Taichi have a decorator called kernel too."""
    imported = (alias for node in ast.walk(tree) if isinstance(node, ast.Import) for alias in node.names)
    return [f"{alias.asname or alias.name}." for alias in imported if alias.name == "gemmscope"]


def _dtypes(call: ast.Call) -> tuple[str, ...]:
    """Where only running the file would tell, the usual ones are offered, and the worker refuses what is lacking."""
    values = (node for keyword in call.keywords if keyword.arg == "dtypes" for node in ast.walk(keyword.value))
    names = tuple(node.value for node in values if isinstance(node, ast.Constant) and isinstance(node.value, str))
    return tuple(name for name in names if name in USER.oldest) or USUAL_DTYPES
