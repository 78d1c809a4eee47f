"""What the web server has besides the pages. Every route lies behind the access rule."""

import asyncio
import contextlib
import socket
import threading
from collections.abc import AsyncIterator
from typing import Any

import streamlit as st
from starlette.middleware import Middleware
from starlette.routing import BaseRoute
from streamlit.web.server.server_util import get_url

from dashboard import browser
from dashboard.access.guard import Guard
from dashboard.access.token import lasting_token

# The loop may have ended meanwhile.
_LONGEST_HAND_OVER_SECONDS = 10
_loop: asyncio.AbstractEventLoop | None = None


def parts() -> dict[str, Any]:
    """The keyword arguments of `st.App`."""
    token = lasting_token()
    routes: list[BaseRoute] = [browser.plotly_route()]

    @contextlib.asynccontextmanager
    async def lifespan(_app: st.App) -> AsyncIterator[None]:
        global _loop
        _loop = asyncio.get_running_loop()
        _print_links(token)
        yield
        _loop = None

    return {"routes": routes, "middleware": [Middleware(Guard, token=token)], "lifespan": lifespan}


def hand_over() -> None:
    """Wait until the server has taken all that this drawing sent.

    If a poll arrives just after a drawing has ended, Streamlit drops what it had not yet taken. That would be the
    chart and the timer for the next poll, so the page would stand still.
    """
    if _loop:
        taken = threading.Event()
        _loop.call_soon_threadsafe(taken.set)
        taken.wait(_LONGEST_HAND_OVER_SECONDS)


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
