"""What the `gemmscope` command starts: Streamlit, with all that the first page needs prepared before it is opened."""

import gc
import importlib
import threading

from streamlit.web import cli

from dashboard import gpus
from gemmscope.core.paths import APP_DIR


def main(port: int) -> None:
    gpus.search()
    for page in ("overlap", "experts", "monitor", "throughput", "modes", "trace", "urgent", "pipes", "shuffle", "runs"):
        importlib.import_module(f"dashboard.{page}")
    # Later collections need not walk all that was imported.
    gc.freeze()
    threading.Thread(target=_load_plotly, name="load-plotly", daemon=True).start()
    cli.main(["run", str(APP_DIR / "app.py"), "--server.port", str(port)], prog_name="streamlit")


def _load_plotly() -> None:
    """It loads on its first use. Nothing is measured ahead: the first page may be Monitor, beside a production job."""
    from gemmscope import catalog
    from gemmscope.runs import store

    for chart in catalog.summary(next(run for run in store.recorded("overlap").values() if run.spec.curve)).main:
        chart.draw().to_json()
