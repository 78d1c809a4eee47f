"""Where the app's own files and the user's files are."""

import contextlib
import os
import re
import stat
from pathlib import Path

import platformdirs

_PACKAGE = Path(__file__).resolve().parents[1]
# A wheel carries the app inside the package; in a checkout it lies beside it.
APP_DIR = _PACKAGE / "bundle" if (_PACKAGE / "bundle").is_dir() else _PACKAGE.parent
KERNELS_DIR = APP_DIR / "kernels"
DATA_DIR = APP_DIR / "data"
RECORDED_DIR = DATA_DIR / "runs"
RUNS_FOLDER, TOKEN_FILE = "runs", "token"

_HOME = re.compile(r"(?<![\w./-])[\w./-]{0,200}/(home|Users)/[^/\s]+/|(?<![\w.~])/root/")
_OTHERS = stat.S_IRWXG | stat.S_IRWXO


def cache_dir() -> Path:
    """Private where gemmscope chose or made it, since it holds the user's compiled kernels."""
    named = os.environ.get("GEMMSCOPE_CACHE_DIR")
    folder = Path(named or platformdirs.user_cache_dir("gemmscope"))
    with contextlib.suppress(OSError):
        folder.mkdir(0o700, parents=True, exist_ok=True)
    if not named:
        close_to_others(folder)
    return folder


def user_data_dir() -> Path:
    return Path(os.environ.get("GEMMSCOPE_DATA_DIR") or platformdirs.user_data_dir("gemmscope"))


def expanded(file: str | os.PathLike[str]) -> str:
    """With `~` as a shell reads it. Path.expanduser raises for a file whose name only starts with one."""
    return os.path.expanduser(file)  # noqa: PTH111


def shown(file: str) -> str:
    """A file as a run names it. An absolute path tells the user's name, and often a project's."""
    return Path(file).name or file if file.startswith(("/", "~")) or _HOME.search(file) else file


def without_homes(text: str) -> str:
    own = os.environ.get("HOME", "").rstrip("/")
    return _HOME.sub("~/", text.replace(f"{own}/", "~/") if own else text)


def make_data_dir() -> Path:
    user_data_dir().mkdir(0o700, parents=True, exist_ok=True)
    protect_data()
    return user_data_dir()


def protect_data() -> None:
    """Make the data folder and the saved runs private, if they are not. Creates nothing."""
    data = user_data_dir()
    runs = data / RUNS_FOLDER
    with contextlib.suppress(OSError):
        if runs.stat().st_mode & _OTHERS:
            for path in runs.glob("*.json"):
                if not path.is_symlink():
                    close_to_others(path)
            close_to_others(runs)
    with contextlib.suppress(OSError):
        if data.stat().st_mode & _OTHERS and _is_only_for_gemmscope(data):
            close_to_others(data)


def close_to_others(path: Path) -> None:
    """Leaves what is another account's, or lies on a file system without modes."""
    with contextlib.suppress(OSError):
        status = path.stat()
        if status.st_mode & _OTHERS and is_mine(status):
            path.chmod(stat.S_IMODE(status.st_mode) & ~_OTHERS)


def is_mine(status: os.stat_result) -> bool:
    # Windows has no user ids.
    return os.name != "posix" or status.st_uid == os.geteuid()


def _is_only_for_gemmscope(data: Path) -> bool:
    """GEMMSCOPE_DATA_DIR may name /tmp, or a project's folder."""
    if not os.environ.get("GEMMSCOPE_DATA_DIR"):
        return True
    return not data.stat().st_mode & stat.S_ISVTX and {path.name for path in data.iterdir()} <= {
        RUNS_FOLDER,
        TOKEN_FILE,
    }
