"""Driving the pages: in this process with AppTest, or through a server with Chromium."""

import contextlib
import json
import os
import socket
import subprocess
import sys
import time
from urllib.parse import parse_qsl

from streamlit.proto.ForwardMsg_pb2 import ForwardMsg
from streamlit.testing.v1 import AppTest

from dashboard import gpus
from gemmscope.core.paths import APP_DIR
from tests.waiting import until

PAGES = {
    "overlap": "",
    "find-the-best": "?view=best",
    "monitor": "monitor",
    "throughput": "throughput",
    "own-shapes": "throughput?view=Own+shapes",
    "modes": "modes",
    "trace": "trace",
    "experts": "experts",
    "urgent": "urgent",
    "pipes": "pipes",
    "shuffle": "shuffle",
    "runs": "runs",
}


def open_page(module, **query):
    """The page in dashboard/MODULE.py, after whatever it starts by itself has ended."""
    return settle(start_page(module, **query))


def start_page(module, **query):
    gpus.search().result()
    script = f"from dashboard import page, {module}\npage.run({module}.show, '', {{'': None}})"
    app = AppTest.from_string(script, default_timeout=60)
    app.query_params.update(query)
    return app.run()


def jobs(app):
    slots = (value for key, value in app.session_state.items() if key.startswith("slot-"))
    return [slot.job for slot in slots if slot.job]


def settle(app):
    """AppTest fires no timers, so wait for the page's jobs and draw it again."""
    for job in jobs(app):
        assert job.wait(120)
    app.run()
    assert not app.exception
    return app


def control(app, name):
    """The widget for a setting, by its name in the address."""
    kinds = ("selectbox", "radio", "multiselect", "number_input", "text_input", "text_area", "toggle")
    widgets = (widget for kind in (*kinds, "slider", "select_slider") for widget in getattr(app, kind))
    return next(widget for widget in widgets if (widget.key or "").startswith(f"{name}--"))


def change(app, **values):
    """Set what AppTest cannot press, such as the sizes. The page is drawn once."""
    settings = app.session_state["settings"]
    for name, value in values.items():
        settings.replace(settings.place(name), [str(value)])
    return app.run()


def tabs(app):
    return [label for _, label in sent_to(app, "tabs")["tabs"]]


def open_tab(app, label):
    bar = sent_to(app, "tabs")
    app.session_state[bar["key"]] = {"clicked": {"name": bar["tabs"][tabs(app).index(label)][0]}}
    return app.run()


def sent_to(app, script):
    """The data that the page gave to dashboard/web/SCRIPT.js."""
    components = (element.proto for element in app.get("bidi_component"))
    return json.loads(next(proto.json for proto in components if proto.component_name == f"gemmscope_{script}"))


def address(app):
    return dict(parse_qsl(sent_to(app, "address")["query"]))


def command(app):
    return sent_to(app, "summary")["command"]


def words(elements):
    """What some Markdown elements say, without the escapes."""
    return " ".join(element.value for element in elements).replace("\\", "")


def verdict(app):
    return words(text for text in app.markdown if text.value.startswith("####")).removeprefix("#### ")


def button(app, label):
    return next(candidate for candidate in app.button if candidate.label == label)


def wait_until_drawn(tab):
    """In a browser: until nothing is being measured and every chart stands, also after the layout that follows."""
    tab.wait_for_function(
        """() => {
            const drawn = document.querySelector('[data-test-script-state=notRunning]')
                && !document.querySelector('.st-key-stop button:enabled')
                && document.querySelector('.gemmscope-charts[aria-busy=false] .main-svg');
            window.framesDrawn = drawn ? (window.framesDrawn ?? 0) + 1 : 0;
            return framesDrawn > 2 && delete window.framesDrawn;
        }"""
    )


class SlowLine:
    """Can hold back what the server sends, so that the user acts on a page that the server has already replaced."""

    def __init__(self, tab):
        self._tab, self._stall_at, self._held = tab, None, []
        tab.route_web_socket("**/stream", self._connect)

    def _connect(self, socket):
        self._send = socket.send
        socket.connect_to_server().on_message(self._receive)

    def _receive(self, message):
        if self._held or (self._stall_at is not None and self._stall_at in message):
            self._held.append(message)
        else:
            self._send(message)

    @contextlib.contextmanager
    def stalled(self, action, at=""):
        """The server has answered `action`, and nothing arrives from the first message that holds `at`."""
        self._stall_at = at.encode()
        action()
        until(self._has_drawn, 60, lambda seconds: self._tab.wait_for_timeout(1000 * seconds))
        yield
        for message in self._held:
            self._send(message)
        self._stall_at, self._held = None, []

    def _has_drawn(self):
        ends = (message for message in map(ForwardMsg.FromString, self._held) if message.HasField("script_finished"))
        return any(end.script_finished == ForwardMsg.FINISHED_SUCCESSFULLY for end in ends)


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_for_port(port, process):
    deadline = time.monotonic() + 90
    while True:
        with socket.socket() as probe:
            if probe.connect_ex(("127.0.0.1", port)) == 0:
                return
        assert process.poll() is None and time.monotonic() < deadline, "the server did not start"
        time.sleep(0.1)


@contextlib.contextmanager
def serve(script, data_dir, *, output=subprocess.DEVNULL, **environment):
    """A real server on this machine; yields its URL."""
    port = free_port()
    command = [sys.executable, "-m", "streamlit", "run", script, "--server.port", str(port)]
    environment = os.environ | {"GEMMSCOPE_DATA_DIR": str(data_dir)} | environment
    with subprocess.Popen(command, cwd=APP_DIR, env=environment, stdout=output) as process:
        try:
            wait_for_port(port, process)
            yield f"http://localhost:{port}"
        finally:
            process.kill()
