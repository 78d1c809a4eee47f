"""The access rule, for every request: pages, the WebSocket, uploads and downloads."""

import hashlib
import secrets
from pathlib import Path
from urllib.parse import quote, urlencode, urlsplit

import streamlit as st
from starlette.concurrency import run_in_threadpool
from starlette.requests import HTTPConnection
from starlette.responses import HTMLResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send
from starlette.websockets import WebSocketClose

from dashboard.access import peer

# The longest that browsers allow.
_COOKIE_SECONDS = 400 * 24 * 3600
# Behind a proxy the connection is the proxy's, and uvicorn puts what these headers claim in the client's place.
_PROXY_HEADERS = ("forwarded", "x-forwarded-for", "x-forwarded-host", "x-real-ip")
_REFUSAL = Path(__file__).with_name("refusal.html")
_UNCACHED = {"Cache-Control": "no-store"}


class Guard:
    def __init__(self, app: ASGIApp, token: str) -> None:
        self._app = app
        self._token = token
        # Cookies ignore ports, and two boxes may be forwarded to one localhost.
        self._cookie = f"gemmscope-{hashlib.sha256(token.encode()).hexdigest()[:8]}"

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        answer = self._app if scope["type"] == "lifespan" else await self._answer(HTTPConnection(scope))
        await answer(scope, receive, send)

    async def _answer(self, request: HTTPConnection) -> ASGIApp:
        is_http = request.scope["type"] == "http"
        offered = request.query_params.get("token") if is_http else None
        if offered and self._is_token(offered.strip()):
            return self._with_cookie(_without_token(request), request)
        if _is_health_check(request) or self._has_cookie(request) or await _is_owner(request):
            # Not even an outdated token reaches the page, whose address people share.
            return self._app if offered is None else _without_token(request)
        return _refusal(wrong_token=offered is not None) if is_http else WebSocketClose()

    def _is_token(self, text: str) -> bool:
        return secrets.compare_digest(text.encode(errors="replace"), self._token.encode())

    def _has_cookie(self, request: HTTPConnection) -> bool:
        # Streamlit refuses pages of other sites, but not those that another account serves on this machine.
        from_a_neighbour = peer.is_loopback(_host_name(_other_origin(request)))
        return self._is_token(request.cookies.get(self._cookie, "")) and not from_a_neighbour

    def _with_cookie(self, response: Response, request: HTTPConnection) -> Response:
        secure = request.scope["scheme"] == "https"
        response.set_cookie(self._cookie, self._token, _COOKIE_SECONDS, secure=secure, httponly=True, samesite="lax")
        return response


async def _is_owner(request: HTTPConnection) -> bool:
    headers, client, server = request.headers, request.scope.get("client"), request.scope.get("server")
    if not client or not server or _other_origin(request) or any(name in headers for name in _PROXY_HEADERS):
        return False
    # The table takes milliseconds to read, and longer on a machine with many sockets.
    return peer.is_loopback(_host_name(headers.get("host", ""))) and await run_in_threadpool(
        peer.is_this_account, client, server
    )


def _other_origin(request: HTTPConnection) -> str:
    """The host and port of the page that made the request, unless that is the dashboard's own."""
    origin = request.headers.get("origin", "").rpartition("://")[2]
    return "" if origin == request.headers.get("host") else origin


def _host_name(host_and_port: str) -> str | None:
    try:
        return urlsplit(f"//{host_and_port}").hostname
    except ValueError:
        return None


def _is_health_check(request: HTTPConnection) -> bool:
    """It says only "ok", and a container's probe has no token."""
    base = st.get_option("server.baseUrlPath").strip("/")
    return request.scope["type"] == "http" and request.scope["path"] == f"{base and '/'}{base}/_stcore/health"


def _without_token(request: HTTPConnection) -> Response:
    query = urlencode([(name, value) for name, value in request.query_params.multi_items() if name != "token"])
    # Relative, so that it is right behind a proxy and cannot lead to another site.
    page = quote(request.scope["path"].rpartition("/")[2])
    return RedirectResponse(f"./{page}{query and '?'}{query}", 303, _UNCACHED)


def _refusal(*, wrong_token: bool) -> Response:
    heading = "That is not this dashboard's token" if wrong_token else "This dashboard needs a token"
    return HTMLResponse(_REFUSAL.read_text(encoding="utf-8").replace("HEADING", heading), 403, _UNCACHED)
