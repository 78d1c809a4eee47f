"""Stands in for gemmscope.runner.backend in a real worker process, so that everything but the GPU is tested.

The real experiments measure the simulated GPU.
"""

import os
import time
from pathlib import Path

from gemmscope.core.conditions import Reading
from tests.fakes import made_up, simulated


def cards():
    return [made_up.card(), made_up.card(name="Test card B", uuid="test-b", capability=(8, 0))]


def conditions(gpu):
    return made_up.conditions(card=cards()[gpu])


def compile_ahead(gemms, card):
    """The simulated GPU compiles nothing."""


def measure(gpu, module, point):
    name = "group" if type(point).__name__ == "Group" else module.split(".")[-2]
    began = time.monotonic()
    outcomes = simulated.measure(module, point, cards()[gpu])
    with Path(os.environ.get("GEMMSCOPE_TEST_LOG", os.devnull)).open("a") as log:
        print(name, began, time.monotonic(), file=log)
    return outcomes, Reading(clock_mhz=1980, power_w=300, other_processes=0)
