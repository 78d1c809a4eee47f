"""Tells the recorder in this process, if there is one, which kernels to record."""

from __future__ import annotations

import contextlib
import ctypes
import os


def pause() -> None:
    _call("gemmscope_pause")


def resume() -> None:
    """Every launch is recorded from now on."""
    _call("gemmscope_resume")


def sample() -> None:
    """The recorder chooses again."""
    _call("gemmscope_sample")


def _call(function: str) -> None:
    with contextlib.suppress(KeyError, OSError, AttributeError):
        getattr(ctypes.CDLL(os.environ["CUDA_INJECTION64_PATH"]), function)()
