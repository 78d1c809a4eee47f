"""Ending a point early: between two samples if nobody waits for it any more, or with its worker if it hangs."""

import os
from multiprocessing.connection import Connection

pipe: Connection | None = None
"""In a worker, to its parent. It holds a message while the point is unwanted."""


class Interrupted(Exception):
    pass


def check() -> None:
    if pipe and pipe.poll():
        raise Interrupted


def give_up(cause: str) -> None:
    """End the worker from any thread, and have its parent report `cause`."""
    if pipe:
        pipe.send(cause)
        os._exit(1)
