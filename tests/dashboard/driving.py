"""Driving the pages: in this process with AppTest, or through a server with Chromium."""

import contextlib
import json
import os
import socket
import subprocess
import sys
import time
from urllib.parse import parse_qsl

from streamlit.testing.v1 import AppTest

from dashboard import gpus
from gemmscope.core.paths import APP_DIR

PAGES = {
    "overlap": "",
    "find-the-best": "?view=best",
    "throughput": "throughput",
    "own-shapes": "throughput?view=Own+shapes",
    "modes": "modes",
    "trace": "trace",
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
    """Set what AppTest cannot press: the sizes and the tabs. The page is drawn once."""
    settings = app.session_state["settings"]
    for name, value in values.items():
        settings.replace(settings.place(name), [str(value)])
    return app.run()


def open_tab(app, label):
    key = f"tab--{app.get('tab_container')[0].proto.tab_container.id.rpartition('tab--')[2]}"
    app.session_state[key] = label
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
    """In a browser: until nothing is being measured and every chart stands."""
    tab.locator(".gemmscope-plot .main-svg").first.wait_for()
    tab.wait_for_function(
        """() => document.querySelector('[data-test-script-state=notRunning]')
            && !document.querySelector('.st-key-stop button:enabled')
            && [...document.querySelectorAll('.gemmscope-plot')].every(plot => plot.data)"""
    )
    tab.wait_for_timeout(300)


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
