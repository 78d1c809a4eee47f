"""Reads what the agents have reported, also while they still write."""

import json
from pathlib import Path
from typing import Any

from gemmscope.program.trials.agent.channel import PREFIX, PROFILE_SUFFIX, SUFFIX

Event = dict[str, Any]


def by_process(folder: Path) -> dict[int, list[Event]]:
    """Of each process what came after it last found its step, and its notes."""
    paths = sorted(folder.glob(f"{PREFIX}*{SUFFIX}"))
    return {int(path.stem.removeprefix(PREFIX)): _since_the_last_step_found(_whole_lines(path)) for path in paths}


def profile(folder: Path, pid: int) -> bytes:
    """An empty one where the disk was full."""
    path = folder / f"{PREFIX}{pid}{PROFILE_SUFFIX}"
    return path.read_bytes() if path.exists() else b"{}"


def of_kind(events: list[Event], kind: str) -> list[Event]:
    return [event for event in events if event["event"] == kind]


def last(events: list[Event], kind: str) -> Event:
    return next(reversed(of_kind(events, kind)), {})


def leading(processes: dict[int, list[Event]]) -> list[Event]:
    """Ranks report the same trials, so one speaks for all: the lowest of those that got furthest."""

    def progress(events: list[Event]) -> tuple[int, ...]:
        reached = (len(of_kind(events, kind)) for kind in ("trial", "trying", "baseline", "timed", "found"))
        return *reached, -last(events, "found").get("rank", 0)

    return max(processes.values(), key=progress, default=[])


def _whole_lines(path: Path) -> list[Event]:
    return [json.loads(line) for line in path.read_text().split("\n")[:-1]]


def _since_the_last_step_found(events: list[Event]) -> list[Event]:
    start = max((index for index, event in enumerate(events) if event["event"] == "found"), default=0)
    return [*of_kind(events[:start], "note"), *events[start:]]
