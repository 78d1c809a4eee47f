"""The parts of a page that run in the browser. Their scripts are in web/."""

import functools
import itertools
import time
from collections.abc import Mapping
from importlib import metadata, resources
from pathlib import Path
from typing import Any

import streamlit as st
from starlette.requests import Request
from starlette.responses import FileResponse
from starlette.routing import Route
from streamlit.components import v2

WEB_DIR = Path(__file__).with_name("web")
_PLOTLY_FILE = f"plotly-{metadata.version('plotly')}.min.js"
# From the clock, so that they still rise for a page that outlasts the server.
_serials = itertools.count(time.time_ns() // 1000)


def plotly_route() -> Route:
    """Under any base path, since a page asks for it by a relative address."""

    def serve(_request: Request) -> FileResponse:
        script = resources.files("plotly") / "package_data/plotly.min.js"
        return FileResponse(str(script), headers={"Cache-Control": "private, max-age=31536000, immutable"})

    return Route(f"/{{base:path}}{_PLOTLY_FILE}", serve)


def mount(script: str, key: str, data: object, *, reports: str = "", plotly: bool = False, **layout: Any) -> None:
    """Hand `data` to `update` in web/SCRIPT.js. `reports` names the value that it sends back, for `reported`."""
    loader = _source("plotly").replace("PLOTLY_URL", _PLOTLY_FILE) if plotly else ""
    code = loader + _source(script) + _source("in_order")
    if isinstance(data, dict):
        data = data | {"serial": _serial(script, data)}
    component = v2.component(f"gemmscope_{script}", html="<div data-root></div>", js=code, isolate_styles=False)
    callbacks: dict[str, Any] = {f"on_{reports}_change": lambda: None} if reports else {}
    component(data=data, key=key, **callbacks, **layout)


def reported(key: str, name: str) -> Mapping[str, Any]:
    """What the script mounted under `key` sent last. Empty if it has sent nothing."""
    return st.session_state.get(key, {}).get(name) or {}


def _serial(script: str, data: dict[str, Any]) -> int:
    """It rises only when the data changes, so that the same chart is not sent again."""
    last = st.session_state.get(f"mounted-{script}")
    if not last or last[0] != data:
        last = st.session_state[f"mounted-{script}"] = data, next(_serials)
    return last[1]


@functools.cache
def _source(script: str) -> str:
    return (WEB_DIR / f"{script}.js").read_text(encoding="utf-8")
