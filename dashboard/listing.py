"""The saved and recorded runs that a page offers."""

import collections
from collections.abc import Sequence

from dashboard.screen import Screen
from dashboard.text import sentence
from gemmscope.core.base import Refusal
from gemmscope.core.paths import RECORDED_DIR
from gemmscope.runs import saved as saved_runs


def saved(screen: Screen) -> list[saved_runs.Entry]:
    """Newest first, then the files that cannot be opened."""
    try:
        return saved_runs.entries()
    except Refusal as error:
        screen.notices.warning(sentence(f"gemmscope {error}"))
        return []


def recorded() -> list[saved_runs.Entry]:
    return saved_runs.entries(RECORDED_DIR)


def distinct(entries: Sequence[saved_runs.Entry]) -> list[saved_runs.Entry]:
    """Those that open, each run once however many files hold it."""
    return [first for first, *_ in by_run(entries)]


def by_run(entries: Sequence[saved_runs.Entry]) -> list[list[saved_runs.Entry]]:
    """For each run, the files that hold it."""
    readable = [entry for entry in entries if not entry.problem]
    alike = collections.Counter((entry.created, entry.command) for entry in readable)
    files = collections.defaultdict(list)
    for entry in readable:
        # Only runs that might be the same are worth reading whole.
        files[saved_runs.content_id(entry.id) if alike[entry.created, entry.command] > 1 else entry.id].append(entry)
    return list(files.values())


def labels(entries: Sequence[saved_runs.Entry]) -> dict[str, str]:
    """By id. What tells repeats apart comes first, since a closed list cuts a label short."""
    shipped = {entry.id for entry in recorded()}

    def label(entry: saved_runs.Entry) -> str:
        if entry.id in shipped:
            return f"{entry.name or entry.title} · recorded"
        return " · ".join(filter(None, [entry.name, f"{entry.created:%Y-%m-%d %H:%M:%S}", entry.title]))

    return {entry.id: label(entry) for entry in entries}
