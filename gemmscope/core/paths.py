"""Where the app's own files and the user's files are."""

import os
from pathlib import Path

import platformdirs

_PACKAGE = Path(__file__).resolve().parents[1]
# A wheel carries the app inside the package; in a checkout it lies beside it.
APP_DIR = _PACKAGE / "bundle" if (_PACKAGE / "bundle").is_dir() else _PACKAGE.parent
KERNELS_DIR = APP_DIR / "kernels"
DATA_DIR = APP_DIR / "data"
RECORDED_DIR = DATA_DIR / "runs"


def cache_dir() -> Path:
    return Path(os.environ.get("GEMMSCOPE_CACHE_DIR") or platformdirs.user_cache_dir("gemmscope"))


def user_data_dir() -> Path:
    return Path(os.environ.get("GEMMSCOPE_DATA_DIR") or platformdirs.user_data_dir("gemmscope"))
