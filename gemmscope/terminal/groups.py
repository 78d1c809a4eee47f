"""Flags that several commands take, declared once. Typer has no groups of its own."""

import functools
import inspect
from collections.abc import Callable
from typing import Any


def with_groups(command: Callable[..., None]) -> Callable[..., None]:
    """A parameter that is a NamedTuple has its fields become the command's flags."""
    parameters = inspect.signature(command).parameters.values()
    groups = {
        group.name: group.annotation
        for group in parameters
        if isinstance(group.annotation, type) and issubclass(group.annotation, tuple)
    }
    flags = [flag for group in groups.values() for flag in inspect.signature(group).parameters.values()]
    own = [parameter for parameter in parameters if parameter.name not in groups]
    # Keyword-only flags go last, so that the released ones keep their positions.
    flat = inspect.Signature(sorted([*own, *flags], key=lambda parameter: parameter.kind))

    @functools.wraps(command)
    def call(*arguments: Any, **named: Any) -> None:
        given = flat.bind(*arguments, **named).arguments
        for name, group in groups.items():
            given[name] = group(**{field: given.pop(field) for field in given.keys() & group.__annotations__})
        command(**given)

    call.__signature__ = flat  # type: ignore[attr-defined]
    return call
