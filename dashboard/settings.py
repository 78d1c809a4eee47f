"""The one owner of what the user has set, on every page.

A setting is text, as in the address. The address is read when the tab opens and when the browser goes back or forward;
at all other times it only mirrors the settings. A control starts from its setting and then speaks for it. Setting it by
other means, as a preset does, gives the control a new key, so a value on its way from the browser cannot undo that.

Streamlit's `bind="query-params"` does not serve here, as of 1.69: it spells an option by its label, drops a bad value
without a word, shares a name such as `m` between pages, and loses it on Back.
"""

import collections
import contextlib
import uuid
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, TypeVar
from urllib.parse import parse_qs, urlencode

import streamlit as st

from dashboard import browser

T = TypeVar("T")

_ON_EVERY_PAGE = {"source"}
# Pasted text is too long for an address, and a link must not start endless work.
_NOT_IN_ADDRESS = {"pasted", "live"}


@dataclass
class _Settings:
    page: str
    values: dict[tuple[str, str], list[str]] = field(default_factory=dict)
    """By page and name. A setting at its default is absent."""
    revisions: collections.Counter[tuple[str, str]] = field(default_factory=collections.Counter)
    visit: str = field(default_factory=lambda: uuid.uuid4().hex)
    """Names the last address that was read."""
    reported: dict[str, Any] = field(default_factory=dict)
    """The browser's last report of its address. One that is sent again differs, but has the same id."""
    as_linked: bool = True
    """No control has been moved since then."""

    def place(self, name: str, page: str | None = None) -> tuple[str, str]:
        return "*" if name in _ON_EVERY_PAGE else self.page if page is None else page, name

    def replace(self, place: tuple[str, str], value: list[str] | None) -> None:
        self.revisions[place] += 1
        self.store(place, value)

    def store(self, place: tuple[str, str], value: list[str] | None) -> None:
        if value is None:
            self.values.pop(place, None)
        else:
            self.values[place] = value

    def adopt(self, page: str, query: Mapping[str, list[str]]) -> None:
        for name in {*query, *(name for _, name in self.values)} - _NOT_IN_ADDRESS:
            if self.values.get(place := self.place(name, page)) != query.get(name):
                self.replace(place, query.get(name))
        self.as_linked = True


@dataclass
class _Drawing:
    """One run of the script. A run that has been superseded may still be going on in another thread."""

    address: dict[str, list[str]] = field(default_factory=dict)
    ignored: list[str] = field(default_factory=list)
    read: set[str] = field(default_factory=set)


_drawing: ContextVar[_Drawing] = ContextVar("drawing")


@contextlib.contextmanager
def of_page(page: str, pages: Mapping[str, Any]) -> Iterator[None]:
    """Around the drawing of a page. `page` is its path, which is empty for the home page."""
    if "settings" not in st.session_state:
        opened = _Settings(page)
        opened.adopt(page, {name: st.query_params.get_all(name) for name in st.query_params})
        st.session_state["settings"] = opened
    settings = _settings()
    settings.page = page
    if (visit := browser.reported("address", "visit")) and visit != settings.reported:
        settings.reported, visited = dict(visit), visit["page"] if visit["page"] in pages else ""
        if visit["id"] != settings.visit:
            settings.adopt(visited, parse_qs(visit["query"], keep_blank_values=True))
            settings.visit = visit["id"]
        # After two quick presses of Back, Streamlit may still ask for the page of the first.
        if visited != page:
            st.switch_page(pages[visited])
    _drawing.set(drawing := _Drawing())
    place, read = st.container(key="unseen-address"), settings.visit
    yield
    with place:
        address = {"page": page, "pages": [*pages], "query": urlencode(drawing.address, doseq=True), "visit": read}
        browser.mount("address", "address", address, reports="visit")


def get(name: str, default: str = "") -> str:
    """A setting that has no control of its own."""
    value = _settings().values.get(_settings().place(name))
    _show_in_address(name, value)
    return value[-1] if value else default


def peek(name: str, default: str = "") -> str:
    """A setting as it was last drawn. Reading it this way does not put it in the address."""
    return _settings().values.get(_settings().place(name), [default])[-1]


def put(**changes: object) -> None:
    """Change settings of this page, and their controls with them. None stands for the default.

    A control is renewed even where its setting stays, since the browser may hold a value that is yet to arrive.
    """
    settings = _settings()
    for name, value in changes.items():
        settings.replace(settings.place(name), None if value is None else _spell(value))


def control(
    name: str, default: T, parse: Callable[[list[str]], T], draw: Callable[[T, str], T], shape: object = ""
) -> T:
    """`draw(value, key)` draws the control and returns what it holds. `parse` raises ValueError for a bad setting.

    `shape` is whatever makes it another control when it changes, such as its options.
    """
    key, start = key_for([name], (default, shape)), default
    if stored := _settings().values.get(_settings().place(name)):
        try:
            start = parse(stored)
        except (ValueError, OverflowError):
            if _settings().as_linked:
                _drawing.get().ignored.append(f"{name}={stored[-1]:.60}")
    chosen = draw(start, key)
    if key == key_for([name], (default, shape)):
        record(name, chosen, default, changed=chosen != start)
    return chosen


def key_for(names: Sequence[str], shape: object = "") -> str:
    """The key of the control that speaks for these settings."""
    settings = _settings()
    revisions = [settings.revisions[settings.place(name)] for name in names]
    return f"{names[0]}--{zlib.crc32(repr((settings.page, revisions, shape)).encode()):x}"


def record(name: str, value: object, default: object, *, changed: bool) -> None:
    """For a control: what it holds now."""
    if changed:
        choose(name, value, default)
    _show_in_address(name, None if value == default else _spell(value))


def choose(name: str, value: object, default: object) -> None:
    """For a control that the user has moved. Unlike `put`, it leaves the control as it is."""
    settings = _settings()
    settings.as_linked = False
    settings.store(settings.place(name), None if value == default else _spell(value))


def ignored() -> list[str]:
    """What the address asks for and the controls drawn so far do not offer."""
    return _drawing.get().ignored


def unused() -> list[str]:
    """What the address sets and nothing drawn so far has a control for."""
    settings, used = _settings(), _drawing.get().read
    own = {name: value for (page, name), value in settings.values.items() if page == settings.page}
    return [f"{name:.40}={own[name][-1]:.60}" for name in sorted(own.keys() - used)] if settings.as_linked else []


@contextlib.contextmanager
def noting() -> Iterator[dict[str, list[str]]]:
    """After the block, holds the settings that were drawn in it and are not at their defaults."""
    address, noted = _drawing.get().address, dict[str, list[str]]()
    before = set(address)
    yield noted
    noted |= {name: value for name, value in address.items() if name not in before}


def _show_in_address(name: str, value: list[str] | None) -> None:
    _drawing.get().read.add(name)
    if value is not None and name not in _NOT_IN_ADDRESS:
        _drawing.get().address[name] = value


def _settings() -> _Settings:
    return st.session_state["settings"]


def _spell(value: object) -> list[str]:
    if isinstance(value, list | tuple):
        return [*map(str, value)] or [""]
    return [str(value).lower() if isinstance(value, bool) else str(value)]
