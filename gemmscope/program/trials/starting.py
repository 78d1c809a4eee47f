"""Has a program load the agent, and says what the trials are doing while it runs."""

import os
import sys
import time
from pathlib import Path

from gemmscope.core.wording import printable
from gemmscope.program.trials import agent, events, reading, text
from gemmscope.program.trials.events import Event

COMPILE_LIMIT_SECONDS = 300
NOTICE = (
    "--try switches remedies on in the running program, so the weights, checkpoints and logs of this run will differ "
    "from a normal run's. The program is ended after the last trial."
)
_POLL_SECONDS, _SECONDS_BETWEEN_REMINDERS = 0.5, 15


def environment(*, compile_limit: float | None = None, skip: float = 0) -> dict[str, str]:
    """Remedies are tried only with a `compile_limit`, whatever our own environment holds."""
    startup = Path(__file__).with_name("startup")
    return {
        "PYTHONPATH": os.pathsep.join(filter(None, [str(startup), os.environ.get("PYTHONPATH")])),
        agent.TRY_VARIABLE: str(compile_limit) if compile_limit else "",
        agent.FROM_VARIABLE: str(time.time_ns() + round(skip * 1e9)),
    }


class Progress:
    def __init__(self, compile_limit: float) -> None:
        self._compile_limit = compile_limit
        self._shown: list[Event] = []
        self._polled = self._began = self._reminded = 0.0
        self.done_for = 0.0
        """The seconds since the last trial ended."""

    def poll(self, folder: Path, *, now: bool = False) -> None:
        if time.monotonic() - self._polled < _POLL_SECONDS and not now:
            return
        self._polled = time.monotonic()
        reports = events.leading(events.by_process(folder))
        news = [event for event in reports if _line(event) and _line(event) not in map(_line, self._shown)]
        for event in news:
            _say(_line(event))
            self._began = self._reminded = self._polled
        self._shown += news
        running = self._shown[-1] if self._shown else {}
        if events.last(reports, "done"):
            self.done_for = self._polled - self._began
        elif running.get("compiles") and self._polled - self._reminded >= _SECONDS_BETWEEN_REMINDERS:
            self._reminded = self._polled
            _say(f"  compiling, {self._polled - self._began:.0f} s of at most {self._compile_limit:g} s")


def _line(event: Event) -> str:
    series = " with the precision unchanged" if event.get("series") == "same_precision" else ""
    if event["event"] == "found":
        return f"A step ends with {event['step']}."
    if event["event"] == "baseline":
        return f"As it is, a step takes {text.ms(event['ms'])} ms."
    if event["event"] == "trying":
        return f"Trying {event['title']}{series}."
    if event["event"] == "trial" and event["outcome"] != "not_applicable":
        return f"  {event['title']}{series}: {text.outcome(reading.trial_of(event))}"
    return ""


def _say(line: str) -> None:
    print(f"gemmscope: {printable(line)}", file=sys.stderr, flush=True)
