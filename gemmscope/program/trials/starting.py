"""Has a program load the agent, and says what the trials are doing while it runs."""

import math
import os
import sys
import time
from pathlib import Path

from gemmscope.core.wording import counted, printable
from gemmscope.program.trials import agent, plan, reading, text
from gemmscope.program.trials.events import Event

COMPILE_LIMIT_SECONDS = 300
NOTICE = (
    "--try switches remedies on in the running program, so the weights, checkpoints and logs of this run will differ "
    "from a normal run's. The program is ended after the last trial."
)
_SECONDS_BETWEEN_REMINDERS, _SECONDS_TO_FIND_A_STEP = 15, 60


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
        self._shown: dict[str, Event] = {}
        self._began = self._reminded = time.monotonic()

    def show(self, reports: list[Event]) -> None:
        now = time.monotonic()
        for count, event in enumerate(reports, 1):
            if (line := _line(event, reports[:count])) and line not in self._shown:
                _say(line)
                self._shown[line] = event
                self._began = self._reminded = now
        if not self._shown and now - self._began >= _SECONDS_TO_FIND_A_STEP:
            self._began = math.inf
            _say("No PyTorch step has run yet. Ctrl-C ends the program, and goes on to the advice without trials.")
        is_compiling = self._shown and next(reversed(self._shown.values())).get("compiles")
        if is_compiling and now - self._reminded >= _SECONDS_BETWEEN_REMINDERS:
            self._reminded = now
            _say(f"  compiling, {now - self._began:.0f} s of at most {self._compile_limit:g} s")


def _line(event: Event, so_far: list[Event]) -> str:
    series = " with the precision unchanged" if event.get("series") == "same_precision" else ""
    series += " again" if event.get("again") else ""
    if event["event"] == "found":
        return f"A step ends with {event['step']}."
    if event["event"] == "baseline" and event["stage"] != "so far":
        how = "As it is" if event["stage"] == "first" else "  Timed again without remedies"
        return f"{how}, a step takes {text.ms(event['ms'])} ms."
    if event["event"] == "trying":
        left = len(plan.still_possible(so_far))
        return f"Trying {event['title']}{series} ({f'at most {left} more to come' if left else 'the last trial'})."
    if event["event"] == "plan" and (left_to_try := plan.still_possible(so_far)):
        compiling = sum(remedy in plan.COMPILING for remedy in left_to_try)
        wait = f" Up to {compiling} will compile the model, which takes most of the time." if compiling else ""
        return f"Up to {counted(len(left_to_try), 'trial')} to run, of {event['steps_each']} steps or more each.{wait}"
    if event["event"] == "trial" and event["outcome"] != "not_applicable":
        return f"  {event['title']}{series}: {text.outcome(reading.trial_of(event))}"
    return ""


def _say(line: str) -> None:
    print(f"gemmscope: {printable(line)}", file=sys.stderr, flush=True)
