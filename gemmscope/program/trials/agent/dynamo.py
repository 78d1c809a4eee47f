"""Keeps the agent out of torch.compile's sight, and tells when it has compiled."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any

import torch
from torch._C._dynamo.eval_frame import set_eval_frame

from .imports import when_imported

is_compiling = torch.compiler.is_dynamo_compiling

__all__ = ["graph_breaks", "graphs_compiled", "is_compiling", "never_compile", "set_eval_frame"]


def never_compile(*functions: Callable[..., Any]) -> None:
    """Unlike torch.compiler.disable, this imports nothing, and what the functions call is still compiled."""

    def skip() -> None:
        for function in functions:
            sys.modules["torch._dynamo.eval_frame"].skip_code(function.__code__)

    when_imported("torch._dynamo", skip)


def graphs_compiled() -> int:
    return _counters("stats").get("unique_graphs", 0)


def graph_breaks() -> int:
    return sum(_counters("graph_break").values())


def _counters(kind: str) -> dict[str, int]:
    return getattr(sys.modules.get("torch._dynamo.utils"), "counters", {}).get(kind, {})
