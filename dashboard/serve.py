"""What the `gemmscope` command starts: Streamlit, with all that the first page needs prepared before it is opened."""

import contextlib
import gc
import importlib
import threading

from streamlit.web import cli

from dashboard import gpus
from gemmscope.core.paths import APP_DIR

# The rehearsal gives way to a page, but killing the worker that it has warmed would undo it.
_GRACE_SECONDS = 30


def main(port: int) -> None:
    gpus.search()
    for page in ("overlap", "throughput", "modes", "trace", "urgent", "pipes", "shuffle", "runs"):
        importlib.import_module(f"dashboard.{page}")
    # Later collections need not walk all that was imported.
    gc.freeze()
    threading.Thread(target=_rehearse, name="rehearse", daemon=True).start()
    cli.main(["run", str(APP_DIR / "app.py"), "--server.port", str(port)], prog_name="streamlit")


def _rehearse() -> None:
    """Draw and measure the opening page once. Plotly, cuBLAS and our kernels all load on their first use."""
    from dashboard import ahead, streams
    from gemmscope import catalog
    from gemmscope.questions.overlap.spec import OverlapSpec
    from gemmscope.runs import store

    for chart in catalog.summary(next(run for run in store.recorded("overlap").values() if run.spec.curve)).main:
        chart.draw().to_json()
    # The page reports whatever goes wrong here.
    with contextlib.suppress(Exception):
        if isinstance(queues := gpus.search().result(), list):
            opening = next(iter(streams.presets(queues[0].card).values()))
            ahead.compile_for(opening, queues[0].card)
            job = queues[0].submit(OverlapSpec(streams=opening, match=True, curve=True, rounds=3))
            while not job.wait(0.01):
                if queues[0].has_others_than(job):
                    queues[0].stop(job, _GRACE_SECONDS)
