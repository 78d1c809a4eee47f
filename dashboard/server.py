"""What the web server has besides the pages. Every route lies behind the access rule."""

import contextlib
import socket
from collections.abc import AsyncIterator
from typing import Any

import streamlit as st
from starlette.middleware import Middleware
from starlette.routing import BaseRoute
from streamlit.web.server.server_util import get_url

from dashboard import browser
from dashboard.access.guard import Guard
from dashboard.access.token import lasting_token


def parts() -> dict[str, Any]:
    """The keyword arguments of `st.App`."""
    token = lasting_token()
    routes: list[BaseRoute] = [browser.plotly_route()]

    @contextlib.asynccontextmanager
    async def lifespan(_app: st.App) -> AsyncIterator[None]:
        _print_links(token)
        yield

    return {"routes": routes, "middleware": [Middleware(Guard, token=token)], "lifespan": lifespan}


def _print_links(token: str) -> None:
    address = st.get_option("server.address") or "0.0.0.0"
    hosts = ["localhost", socket.gethostname()] if address in ("0.0.0.0", "::") else [address]
    links = (f"  {get_url(f'[{host}]' if ':' in host else host)}/?token={token}" for host in hosts)
    print(
        "  If that asks for a token, open this link. Whoever has it can use your GPU and your saved runs.",
        *links,
        sep="\n",
        end="\n\n",
        flush=True,
    )
