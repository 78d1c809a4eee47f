"""Runs a program under the agent alone, as PyTorch's CPU build allows."""

import os
import subprocess
import sys
from pathlib import Path

from gemmscope.program.trials import agent, events, starting

PROGRAMS = Path(__file__).with_name("programs")


def run(folder, *words, compile_limit=None, **variables):
    """`folder` is the program's working directory, and gets the agent's reports. None leaves the agent out."""
    environment = os.environ | {"OMP_NUM_THREADS": "1"} | variables
    if folder:
        environment |= starting.environment(compile_limit=compile_limit) | {agent.FOLDER_VARIABLE: str(folder)}
    command = [sys.executable, *map(str, words)]
    return subprocess.run(command, env=environment, cwd=folder, capture_output=True, text=True, timeout=240)


def reports(folder):
    return events.leading(events.by_process(folder))
