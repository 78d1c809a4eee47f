"""How long a user waits, on a real GPU: `python -m tests.responsiveness`. These are figures, not tests.

It starts the real server and speaks to it as a browser does, since a GPU box seldom has one. So each figure runs from
the request until the server has sent what is to be shown, and leaves out the browser's loading and painting.
"""

import contextlib
import cProfile
import json
import os
import pstats
import statistics
import subprocess
import sys
import tempfile
import time

from streamlit.proto.BackMsg_pb2 import BackMsg
from streamlit.proto.ForwardMsg_pb2 import ForwardMsg
from websockets.sync.client import connect

from gemmscope.core.paths import APP_DIR
from tests.dashboard.driving import free_port, wait_for_port

SIZES = (3072, 2048, 1536, 768, 384, 6144, 4096)
# From the address being printed to the page being opened.
PAUSE_SECONDS = 5
MOST_SECONDS = 40
STEPS = {
    "all of it": ("runner/backend.py", "measure"),
    "allocating and checking": ("work/ready.py", "checked"),
    "timed rounds": ("measuring/rounds.py", "interleave"),
    "traced runs": ("measuring/timeline.py", "record"),
    "eager rounds": ("measuring/eager.py", "interleave"),
    "rests, within the rounds": ("measuring/rounds.py", "rest_after"),
}


class Tab:
    def __init__(self, socket):
        self.socket = socket
        self.components = {}
        self.timer = None
        self.sizes = None
        self.measuring = True
        self.drawing = True

    def ask(self, fragment=""):
        message = BackMsg()
        message.rerun_script.fragment_id = fragment
        message.rerun_script.is_auto_rerun = bool(fragment)
        if self.sizes:
            state = json.dumps({"sizes": self.sizes})
            message.rerun_script.widget_states.widgets.add(id=self.components["size"].id, json_value=state)
        self.socket.send(message.SerializeToString())

    def set_size(self, size):
        self.sizes, self.timer = dict.fromkeys("mnk", str(size)), None
        self.ask()

    def shows(self, size):
        summary = self.components.get("summary")
        return summary is not None and f":{size} " in json.loads(summary.json)["command"]

    def until(self, condition, began):
        """The seconds from `began` until it holds."""
        while not condition():
            assert time.perf_counter() < began + MOST_SECONDS
            if self.timer and time.perf_counter() > self.timer[0]:
                _, interval, fragment = self.timer
                self.timer = time.perf_counter() + interval, interval, fragment
                self.ask(fragment)
            with contextlib.suppress(TimeoutError):
                self.read(ForwardMsg.FromString(self.socket.recv(timeout=0.005)))
        return time.perf_counter() - began

    def read(self, message):
        kind, element = message.WhichOneof("type"), message.delta.new_element
        if kind == "script_finished" and message.script_finished == ForwardMsg.FINISHED_SUCCESSFULLY:
            self.drawing = False
        elif kind == "auto_rerun":
            interval = message.auto_rerun.interval
            self.timer = time.perf_counter() + interval, interval, message.auto_rerun.fragment_id
        elif element.HasField("bidi_component"):
            self.drawing = True
            self.components[element.bidi_component.component_name.removeprefix("gemmscope_")] = element.bidi_component
        elif element.button.label == "Stop":
            self.measuring = not element.button.disabled


@contextlib.contextmanager
def opened(*command):
    port = free_port()
    with subprocess.Popen(
        [sys.executable, "-m", *command, str(port)], cwd=APP_DIR, stdout=subprocess.DEVNULL
    ) as server:
        try:
            wait_for_port(port, server)
            time.sleep(PAUSE_SECONDS if command[0] == "gemmscope" else 0)
            with connect(f"ws://localhost:{port}/_stcore/stream", max_size=None, proxy=None) as socket:
                yield Tab(socket)
        finally:
            server.kill()


def open_page(tab, label, *, whole=False):
    began = time.perf_counter()
    tab.ask()
    times = {
        "controls": tab.until(lambda: "size" in tab.components, began),
        "first verdict": tab.until(lambda: tab.shows(4096), began),
    }
    if whole:
        times["whole curve"] = tab.until(lambda: not tab.measuring, began)
    print(f"{label}: {', '.join(f'{name} {seconds:.2f} s' for name, seconds in times.items())}", flush=True)


def change_sizes(tab, label):
    """Each change comes while the last size's curve is still being measured, as when a slider is tried out."""
    times = []
    for size in SIZES:
        began = time.perf_counter()
        tab.set_size(size)
        verdict = tab.until(lambda size=size: tab.shows(size), began)
        times.append((verdict, tab.until(lambda: not tab.drawing, began)))
    print(f"{label}, over the sizes {SIZES}:")
    for name, seconds in zip(("verdict and timeline", "all but the curve"), zip(*times, strict=True), strict=True):
        listed = " ".join(f"{second:.2f}" for second in seconds)
        print(f"  {name}: median {statistics.median(seconds):.2f} s ({listed})", flush=True)


def profile_a_point(size=4096):
    """The opening pair's point, in this process, with its kernels loaded and its operands new."""
    from gemmscope.core.stream import StreamSpec
    from gemmscope.questions.overlap import measure as overlap
    from gemmscope.runner import backend

    def measure(side):
        streams = StreamSpec.parse(f"wgmma:f16:{side}"), StreamSpec.parse(f"simt:f32:{side}")
        backend.measure(0, overlap.__name__, overlap.Point(streams=streams, scale=1, match=True, rounds=7))

    measure(size)
    measure(size // 2)
    with cProfile.Profile() as profile:
        measure(size)
    print(f"One point at {size}:")
    functions = pstats.Stats(profile).stats
    for step, (file, name) in STEPS.items():
        seconds = sum(
            stats[3] for (path, _, called), stats in functions.items() if path.endswith(file) and called == name
        )
        print(f"  {step}: {seconds:.3f} s", flush=True)
    return profile


def time_help():
    began = time.perf_counter()
    subprocess.run([sys.executable, "-m", "gemmscope", "--help"], cwd=APP_DIR, stdout=subprocess.DEVNULL, check=True)
    return time.perf_counter() - began


def main():
    print(f"gemmscope --help: {statistics.median(time_help() for _ in range(3)):.2f} s")
    # The first server does nothing until its page is opened.
    with opened("streamlit", "run", "app.py", "--server.port") as untouched:
        with opened("gemmscope", "--port") as tab:
            open_page(tab, f"gemmscope, with an empty compile cache, opened after {PAUSE_SECONDS} s", whole=True)
            change_sizes(tab, "A size for the first time")
            change_sizes(tab, "A size again")
        open_page(untouched, "streamlit run app.py, with that cache")
    profile_a_point()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.environ.update(GEMMSCOPE_CACHE_DIR=f"{folder}/cache", GEMMSCOPE_DATA_DIR=f"{folder}/data")
        main()
