"""The dashboard on that backend: `streamlit run tests/dashboard/unhurried_app.py` from the repository's root."""

import runpy

from gemmscope.core import paths
from gemmscope.runner import worker

worker.BACKEND = "tests.dashboard.unhurried_backend"
runpy.run_path(str(paths.APP_DIR / "app.py"))
