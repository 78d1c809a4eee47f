"""The part of a traced command that is safe to share: its script's name, its flags' names, and plain numbers."""

import re
from collections.abc import Sequence
from pathlib import PurePath

HIDDEN = "..."
_NUMBER = r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?"
_NAME = r"[A-Za-z][A-Za-z0-9_.-]{0,39}"
# After a single dash, a value may follow the letter without a space.
_FLAG = rf"--{_NAME}|-[A-Za-z]{{1,2}}"
_SAFE = re.compile(rf"{_NUMBER}|--?|({_FLAG})|-[A-Za-z]{_NUMBER}|({_FLAG}|{_NAME})={_NUMBER}")
_FLAG_BEFORE_A_VALUE = re.compile(rf"({_FLAG})=|-[A-Za-z]")
_FILE_NAME = re.compile(r"[\w.+ -]+")


def file_name(path: str) -> str:
    return PurePath(path).name


def safe_arguments(script: str, arguments: Sequence[str], launched: str = "") -> tuple[str, ...]:
    """A launcher, such as torchrun, also keeps the name of what it starts: a Python script, or else `launched`."""
    names = [file_name(word) for word in arguments]
    scripts = (
        index
        for index, (word, name) in enumerate(zip(arguments, names, strict=True))
        if _FILE_NAME.fullmatch(name) and "://" not in word and "=" not in word
        if name == launched or (name.endswith(".py") and not launched)
    )
    started = None if script.endswith(".py") else next(scripts, None)
    return tuple(names[index] if index == started else _safe(word) for index, word in enumerate(arguments))


def _safe(word: str) -> str:
    if _SAFE.fullmatch(word):
        return word
    flag = _FLAG_BEFORE_A_VALUE.match(word)
    return (flag[0] if flag else "") + HIDDEN
