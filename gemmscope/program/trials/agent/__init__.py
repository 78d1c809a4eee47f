"""Runs inside the user's program, on its Python (3.9 or newer) and its PyTorch, and imports nothing of gemmscope."""

from __future__ import annotations

import functools
import os

from .imports import when_imported

FOLDER_VARIABLE = "GEMMSCOPE_TRACE_FOLDER"
# Set only by `advise --try`, to the seconds that one trial may spend compiling.
TRY_VARIABLE = "GEMMSCOPE_TRY_COMPILE_LIMIT"
# The time.time_ns() before which steps are ignored.
FROM_VARIABLE = "GEMMSCOPE_AGENT_FROM"


def wait_for_pytorch() -> None:
    if FOLDER_VARIABLE in os.environ:
        when_imported("torch", _start)


def _start() -> None:
    from .channel import Channel

    channel = Channel(os.environ[FOLDER_VARIABLE])
    try:
        from .session import Session
        from .trying import try_remedies
        from .watching import watch

        limit = os.environ.get(TRY_VARIABLE)
        script = functools.partial(try_remedies, compile_limit=float(limit)) if limit else watch
        Session(channel, script, int(os.environ.get(FROM_VARIABLE, 0))).install()
    except Exception as error:
        channel.send("note", text=f"Steps are not followed in this PyTorch: {error!r}")
