"""The user's own source: which frames are theirs, what their variables are called, and where lines can be pasted."""

from __future__ import annotations

import ast
import linecache
import sys
import sysconfig
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from types import CodeType, FrameType
from typing import Any, NamedTuple

import torch

# A file is a library's, or generated, if its path starts with one of the first or holds one of the second.
LIBRARY_STARTS = (
    "<",
    f"{sysconfig.get_path('stdlib')}/",
    f"{Path(__file__).parent}/",
    f"{Path(torch.__file__).parent}/",
)
LIBRARY_PARTS = ("/site-packages/", "/dist-packages/", "torchinductor")
_LOOPS = (ast.For, ast.While)


class Scope(NamedTuple):
    """A place in the script where lines can be pasted."""

    place: str
    names: dict[int, str]
    """An expression for each object that can be reached from there, by its id."""
    has_torch: bool


class Origin(NamedTuple):
    """Where an object was made."""

    place: str
    lines: tuple[tuple[CodeType, int], ...]
    """What each of the user's functions was running."""

    @classmethod
    def here(cls) -> Origin:
        return cls(current_place(), tuple((frame.f_code, frame.f_lineno) for frame in user_frames()))


def user_frames() -> list[FrameType]:
    """The innermost comes first."""
    frames = []
    frame: FrameType | None = sys._getframe()
    while frame:
        file = frame.f_code.co_filename
        if not (file.startswith(LIBRARY_STARTS) or any(part in file for part in LIBRARY_PARTS)):
            frames.append(frame)
        frame = frame.f_back
    return frames


def place(file: str, line: int) -> str:
    return f"{Path(file).name}:{line}"


def current_place() -> str:
    return next((place(frame.f_code.co_filename, frame.f_lineno) for frame in user_frames()), "")


def scope_of(models: Sequence[Any], optimizers: Mapping[Any, Origin]) -> Scope:
    """In the running function that can name the most of them: the outermost with a loop, or else the outermost."""
    scopes = []
    for frame in reversed(user_frames()):
        # Where `trainer.fit()` makes the optimizer, it does not exist before that line.
        made = [each for each, origin in optimizers.items() if (frame.f_code, frame.f_lineno) not in origin.lines]
        wanted = {id(subject) for subject in (*models, *made)}
        names: dict[int, str] = {}
        for name, value in _reachable({**frame.f_globals, **frame.f_locals}):
            if id(value) in wanted:
                names.setdefault(id(value), name)
        statement = _statement_around(frame, {name.split(".")[0].split("[")[0] for name in names.values()})
        before = place(frame.f_code.co_filename, statement.lineno if statement else frame.f_lineno)
        scope = Scope(before, names, frame.f_globals.get("torch") is torch)
        scopes.append(((len(names), isinstance(statement, _LOOPS)), scope))
    return max(scopes, key=lambda ranked: ranked[0])[1] if scopes else Scope("", {}, False)


def _reachable(variables: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    """Shorter expressions come first."""
    level = [(name, value) for name, value in variables.items() if name.isidentifier() and name[0] != "_"]
    for _ in range(2):
        yield from level
        level = [part for name, value in level for part in _parts(name, value)]
    yield from level


def _parts(name: str, value: Any) -> list[tuple[str, Any]]:
    kind = type(value)
    if kind in (list, tuple):
        return [(f"{name}[{index}]", item) for index, item in enumerate(value[:16])]
    if kind is dict:
        return [(f"{name}[{key!r}]", item) for key, item in value.items() if len(value) <= 16 and type(key) is str]
    if issubclass(kind, (type, type(sys), torch.Tensor)) or not kind.__dictoffset__:
        return []
    attributes = getattr(value, "__dict__", {})
    members = {**attributes, **attributes.get("_modules", {})} if issubclass(kind, torch.nn.Module) else attributes
    return [
        (f"{name}[{key}]" if key.isdigit() else f"{name}.{key}", member)
        for key, member in members.items()
        if type(key) is str and not key.startswith("_")
    ]


def _statement_around(frame: FrameType, names: set[str]) -> ast.stmt | None:
    """The outermost loop around the running line that assigns none of the names, or else the line's statement."""
    try:
        tree = ast.parse("".join(linecache.getlines(frame.f_code.co_filename)))
    except (SyntaxError, ValueError):
        return None
    around = [
        node
        for node in ast.walk(tree)
        if isinstance(node, ast.stmt) and node.lineno <= frame.f_lineno <= (node.end_lineno or 0)
    ]
    for node in around:
        if isinstance(node, _LOOPS) and node.lineno >= frame.f_code.co_firstlineno:
            stored = (name for name in ast.walk(node) if isinstance(name, ast.Name) and type(name.ctx) is ast.Store)
            if names.isdisjoint(name.id for name in stored):
                return node
    return around[-1] if around else None
