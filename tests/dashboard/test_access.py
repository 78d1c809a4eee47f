"""Who gets into a real server, which these tests start on loopback."""

import json
import os
import re
import socket
import stat
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import urlsplit

import pytest

from dashboard.access import peer
from dashboard.access.token import lasting_token
from tests.dashboard import visitor
from tests.dashboard.driving import serve, wait_until_drawn

pytestmark = pytest.mark.xdist_group("browser")
NOBODY = 65534
needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can start a process as another account")
WEBSOCKET = {
    "Connection": "Upgrade",
    "Upgrade": "websocket",
    "Sec-WebSocket-Version": "13",
    "Sec-WebSocket-Key": "MDEyMzQ1Njc4OWFiY2RlZg==",
}
DOORS = {
    "page": ("GET", "/runs", {}),
    "websocket": ("GET", "/_stcore/stream", WEBSOCKET),
    "upload": ("PUT", "/_stcore/upload_file/session/file", {}),
    "download": ("GET", "/media/run.json", {}),
    "metrics": ("GET", "/_stcore/metrics", {}),
}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("access")
    with (
        (folder / "output").open("w") as output,
        serve("app.py", folder / "data", output=output, CUDA_VISIBLE_DEVICES="") as url,
    ):
        port = urlsplit(url).port
        # An answer means that the start-up, which prints the link, is over.
        assert visitor.ask(port, "GET", "/_stcore/health", {})["status"] == 200
        link = re.search(r"http://\S+\?token=(\w+)", (folder / "output").read_text())
        yield SimpleNamespace(port=port, link=link[0], token=link[1], data=folder / "data")


def as_nobody(server, *requests):
    command = [sys.executable, visitor.__file__, str(NOBODY), str(server.port), json.dumps(requests)]
    return json.loads(subprocess.run(command, check=True, capture_output=True).stdout)


def at_every_door(headers):
    return [(method, path, own | headers) for method, path, own in DOORS.values()]


def refused(answer):
    return answer["status"] == 403 and (not answer["body"] or "gemmscope printed a link" in answer["body"])


def cookie_of(server):
    return visitor.ask(server.port, "GET", f"/?token={server.token}", {})["headers"]["set-cookie"].partition(";")[0]


@pytest.mark.parametrize("host", ["localhost:8501", "127.0.0.1:9000", "[::1]:8501"])
def test_the_owner_needs_nothing_under_any_local_name_or_forwarded_port(server, host):
    headers = {"Host": host, "Origin": f"http://{host}"}
    page, stream, *others = (visitor.ask(server.port, *request) for request in at_every_door(headers))
    assert (page["status"], stream["status"]) == (200, 101)
    assert not any(map(refused, others))
    assert server.token not in json.dumps(page)


@needs_root
def test_another_account_is_refused_at_every_door_until_it_has_the_token(server):
    *doors, wrong, health, linked = as_nobody(
        server,
        *at_every_door({}),
        ("GET", "/?token=%C3%A9", {}),
        ("GET", "/_stcore/health", {}),
        ("GET", f"/runs?run=a+b&token={server.token}", {}),
    )
    assert all(map(refused, [*doors, wrong])) and "not this dashboard's token" in wrong["body"]
    assert server.token not in json.dumps([doors, wrong, health])
    assert health["body"] == "ok"
    assert (linked["status"], linked["headers"]["location"]) == (303, "./runs?run=a+b")
    cookie, *attributes = linked["headers"]["set-cookie"].split("; ")
    assert {"HttpOnly", "SameSite=lax"} <= set(attributes)

    page, stream, *others = as_nobody(server, *at_every_door({"Cookie": cookie}))
    assert (page["status"], stream["status"]) == (200, 101)
    assert not any(map(refused, others))
    assert all(map(refused, as_nobody(server, *at_every_door({"Cookie": cookie[:-1]}))))


@pytest.mark.parametrize(
    "headers",
    [{"Host": "gpu-box:8501"}, {"Host": "localhost.example"}, {"Host": "[bad"}, {"X-Forwarded-For": "127.0.0.1"}],
    ids=str,
)
def test_another_host_name_or_a_proxy_needs_the_token_even_from_the_owner(server, headers):
    assert all(refused(visitor.ask(server.port, *request)) for request in at_every_door(headers))
    assert visitor.ask(server.port, "GET", "/", headers | {"Cookie": cookie_of(server)})["status"] == 200


@pytest.mark.parametrize("origin", ["http://localhost:1", "null"])
def test_another_page_in_the_owners_browser_gets_no_websocket(server, origin):
    headers = WEBSOCKET | {"Origin": origin}
    assert refused(visitor.ask(server.port, "GET", "/_stcore/stream", headers))


def test_the_cookie_does_not_serve_a_page_from_another_port_of_this_machine(server):
    headers = WEBSOCKET | {"Origin": "http://localhost:1", "Cookie": cookie_of(server)}
    assert refused(visitor.ask(server.port, "GET", "/_stcore/stream", headers))


def test_an_outdated_token_leaves_the_owners_address_too(server):
    answer = visitor.ask(server.port, "GET", "/?token=outdated", {})
    assert answer["headers"]["location"] == "./" and "set-cookie" not in answer["headers"]


@pytest.mark.browser
def test_in_a_browser_the_refusal_takes_the_token_and_no_page_holds_it(server, tab):
    # Chromium sends every name under localhost to loopback.
    address = f"http://gpu-box.localhost:{server.port}/throughput?source=recorded"
    assert tab.goto(address).status == 403
    assert "in the terminal where it was started" in tab.inner_text("body")
    tab.get_by_label("Token").fill(f" {server.token}")
    tab.keyboard.press("Enter")
    wait_until_drawn(tab)
    assert urlsplit(tab.url).path == "/throughput"
    assert server.token not in tab.url + tab.content() + tab.evaluate("document.cookie")


def test_the_printed_token_is_private_and_lasts_over_restarts(server, monkeypatch):
    assert server.link == f"http://localhost:{server.port}/?token={server.token}"
    assert [stat.S_IMODE(path.stat().st_mode) for path in (server.data, server.data / "token")] == [0o700, 0o600]
    monkeypatch.setenv("GEMMSCOPE_DATA_DIR", str(server.data))
    assert lasting_token() == server.token


@pytest.mark.parametrize("content", [b"", b"short\n", b"\xff" * 48])
def test_a_damaged_token_is_replaced(user_data_dir, content):
    user_data_dir.mkdir()
    (user_data_dir / "token").write_bytes(content)
    assert len(lasting_token()) == 48 and lasting_token() == lasting_token()


@needs_root
def test_a_token_that_another_account_wrote_is_not_used(user_data_dir):
    theirs = lasting_token()
    os.chown(user_data_dir / "token", NOBODY, NOBODY)
    assert lasting_token() != theirs


def test_a_data_folder_that_cannot_be_written_still_gives_a_token(user_data_dir):
    user_data_dir.write_text("a file in the folder's place")
    assert len(lasting_token()) == 48


@pytest.mark.parametrize(("listens", "connects"), [("127.0.0.1",) * 2, ("127.0.0.1", "::ffff:127.0.0.1"), ("::1",) * 2])
def test_the_account_is_found_only_while_the_connection_is_open(listens, connects, monkeypatch):
    try:
        listener = socket.create_server((listens, 0), family=socket.AF_INET6 if ":" in listens else socket.AF_INET)
        client = socket.create_connection((connects, listener.getsockname()[1]))
    except OSError:
        pytest.skip("needs IPv6")
    with listener, client, listener.accept()[0] as accepted:
        ends = accepted.getpeername()[:2], accepted.getsockname()[:2]
        assert peer.is_this_account(*ends)
        with monkeypatch.context() as patch:
            patch.setattr(peer, "_TABLES", Path("/no/such/folder"))
            assert not peer.is_this_account(*ends)
        client.close()
        assert not peer.is_this_account(*ends)
