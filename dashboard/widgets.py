"""Streamlit's widgets, each tied to a setting by its name in the address."""

import collections
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

import streamlit as st

from dashboard import browser, settings

T = TypeVar("T")

# JavaScript holds whole numbers up to 2^53.
_LARGEST = 2**50
SLIDER_SIZES = [1, 8, 16, 32, *(size for power in range(6, 14) for size in (2**power, 3 * 2 ** (power - 1))), 16384]


def choice(
    label: str,
    name: str,
    options: Sequence[T] | Mapping[T, str],
    default: T | None = None,
    *,
    widget: Callable[..., Any] = st.selectbox,
    **more: Any,
) -> T:
    """One of `options`, the first by default. A mapping gives their labels. `widget` may be st.radio."""
    values, labels = list(options), _labels(options)

    def draw(value: T, key: str) -> T:
        start = value if widget is st.select_slider else values.index(value)
        chosen = widget(label, values, start, format_func=labels.__getitem__, key=key, **more)
        return value if chosen is None else chosen

    usual = default if default is not None and default in values else values[0]
    return settings.control(name, usual, lambda texts: _find(values, texts[-1]), draw, labels)


def radio(label: str, name: str, options: Sequence[T] | Mapping[T, str], default: T | None = None, **more: Any) -> T:
    return choice(label, name, options, default, widget=st.radio, **{"horizontal": True} | more)


def several(
    label: str, name: str, options: Sequence[str] | Mapping[str, str], default: Sequence[str], **more: Any
) -> list[str]:
    labels = _labels(options)

    def parse(texts: list[str]) -> list[str]:
        chosen = [*dict.fromkeys(filter(None, texts))][: more.get("max_selections")]
        return chosen if more.get("accept_new_options") else [_find([*options], text) for text in chosen]

    def draw(value: list[str], key: str) -> list[str]:
        values = [*dict.fromkeys([*options, *value])]
        return st.multiselect(label, values, value, lambda option: labels.get(option, option), key=key, **more)

    return settings.control(name, [*default], parse, draw, labels)


def span(label: str, name: str, options: Sequence[int], default: tuple[int, int]) -> tuple[int, int]:
    def parse(texts: list[str]) -> tuple[int, int]:
        first, last = sorted(_find(options, text) for text in texts)
        return first, last

    return settings.control(name, default, parse, lambda value, key: st.select_slider(label, options, value, key=key))


def number(
    label: str,
    name: str,
    default: Any,
    limits: tuple[Any, Any] = (-_LARGEST, _LARGEST),
    *,
    widget: Callable[..., Any] = st.number_input,
    **more: Any,
) -> Any:
    """An int or a float, as `default` is. `widget` may be st.slider."""

    def parse(texts: list[str]) -> Any:
        value = type(default)(float(texts[-1]))
        if not limits[0] <= value <= limits[1] or value != float(texts[-1]):
            raise ValueError(value)
        return value

    bounds = [*map(type(default), limits)]
    return settings.control(name, default, parse, lambda value, key: widget(label, *bounds, value, key=key, **more))


def text(label: str, name: str, default: str = "", *, widget: Callable[..., Any] = st.text_input, **more: Any) -> str:
    return settings.control(
        name, default, lambda texts: texts[-1], lambda value, key: widget(label, value, key=key, **more)
    )


def toggle(label: str, name: str, default: bool = False, **more: Any) -> bool:
    def parse(texts: list[str]) -> bool:
        return bool(["false", "true"].index(texts[-1].lower()))

    return settings.control(name, default, parse, lambda value, key: st.toggle(label, value, key=key, **more))


def size(prefix: str = "", default: int = 4096) -> dict[str, str]:
    """M, N and K as typed, under a slider for square sizes.

    They are one control, which the browser keeps consistent: four widgets that set each other through the server would
    overwrite what is typed during the round trip.
    """
    key, sizes = _size_key(prefix, default), last_size(prefix, default)
    browser.mount("size", key, {"sizes": sizes, "steps": SLIDER_SIZES, "key": key}, reports="sizes")
    for axis, typed in sizes.items():
        settings.record(prefix + axis, typed, str(default), changed=typed != settings.peek(prefix + axis, str(default)))
    return sizes


def last_size(prefix: str, default: int) -> dict[str, str]:
    """What a size control holds, even if it was typed just before the control was hidden."""
    typed = browser.reported(_size_key(prefix, default), "sizes")
    return {axis: str(typed.get(axis, settings.peek(prefix + axis, str(default)))) for axis in "mnk"}


def _size_key(prefix: str, default: int) -> str:
    return settings.key_for([prefix + axis for axis in "mnk"], default)


def _find(options: Sequence[T], spelled: str) -> T:
    return options[[*map(str, options)].index(spelled)]


def _labels(options: Sequence[T] | Mapping[T, str]) -> dict[T, str]:
    """The browser reports an option by its label, so no two may have the same."""
    seen = collections.Counter[str]()
    labels = {}
    for option in options:
        label = options[option] if isinstance(options, Mapping) else str(option)
        seen[label] += 1
        labels[option] = label if seen[label] == 1 else f"{label} ({seen[label]})"
    return labels
