"""The agent's reports: a file of JSON lines for each process, written at once so that they survive a crash."""

from __future__ import annotations

import contextlib
import json
import os
from pathlib import Path

PREFIX, SUFFIX, PROFILE_SUFFIX = "agent-", ".events", ".profile"


class Channel:
    def __init__(self, folder: str) -> None:
        self._folder = Path(folder)

    def path(self, suffix: str) -> Path:
        return self._folder / f"{PREFIX}{os.getpid()}{suffix}"

    def send(self, event: str, **values: object) -> None:
        # A full disk, or a program that outlives gemmscope, costs the report and not the program.
        with contextlib.suppress(OSError), self.path(SUFFIX).open("a") as file:
            file.write(json.dumps({"event": event, **values}) + "\n")


def first_line(error: BaseException) -> str:
    return ": ".join([type(error).__name__, *str(error).strip().splitlines()[:1]])
