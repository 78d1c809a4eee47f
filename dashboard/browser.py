"""The parts of a page that run in the browser. Their scripts are in web/."""

import functools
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


def plotly_route() -> Route:
    """Under any base path, since a page asks for it by a relative address."""

    def serve(_request: Request) -> FileResponse:
        script = resources.files("plotly") / "package_data/plotly.min.js"
        return FileResponse(str(script), headers={"Cache-Control": "private, max-age=31536000, immutable"})

    return Route(f"/{{base:path}}{_PLOTLY_FILE}", serve)


def mount(script: str, key: str, data: object, *, reports: str = "", plotly: bool = False, **layout: Any) -> None:
    """Hand `data` to web/SCRIPT.js. `reports` names the value that the script sends back, which `reported` reads."""
    code = _source("plotly").replace("PLOTLY_URL", _PLOTLY_FILE) + _source(script) if plotly else _source(script)
    component = v2.component(f"gemmscope_{script}", html="<div data-root></div>", js=code, isolate_styles=False)
    callbacks: dict[str, Any] = {f"on_{reports}_change": lambda: None} if reports else {}
    component(data=data, key=key, **callbacks, **layout)


def reported(key: str, name: str) -> Mapping[str, Any]:
    """What the script mounted under `key` sent last. Empty if it has sent nothing."""
    return st.session_state.get(key, {}).get(name) or {}


@functools.cache
def _source(script: str) -> str:
    return (WEB_DIR / f"{script}.js").read_text(encoding="utf-8")
