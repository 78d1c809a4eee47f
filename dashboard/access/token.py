"""The secret that lets others in."""

import contextlib
import os
import re
import secrets

from gemmscope.core import paths

_BYTES = 24


def lasting_token() -> str:
    """The one in the data folder, made on first use. Where it cannot be stored, it lasts as long as this server."""
    fresh = secrets.token_hex(_BYTES)
    with contextlib.suppress(OSError):
        path = paths.make_data_dir() / paths.TOKEN_FILE
        with open(path, "a+", encoding="ascii", errors="replace", opener=_open_private) as file:
            # In a folder that others can write to, one of them may have chosen the token.
            if not paths.is_mine(os.fstat(file.fileno())):
                return fresh
            paths.close_to_others(path)
            file.seek(0)
            if re.fullmatch(f"[0-9a-f]{{{2 * _BYTES}}}", stored := file.read().strip()):
                return stored
            file.truncate(0)
            print(fresh, file=file)
    return fresh


def _open_private(path: str, flags: int) -> int:
    return os.open(path, flags | getattr(os, "O_NOFOLLOW", 0), 0o600)
