"""The dashboard on the fake backend: `streamlit run tests/fakes/app.py` from the repository's root."""

import runpy

from gemmscope.core import paths
from gemmscope.runner import worker

worker.BACKEND = "tests.fakes.backend"
runpy.run_path(str(paths.APP_DIR / "app.py"))
