import numpy as np
import pytest

from gemmscope.program.account.ledger import account_of
from gemmscope.program.trace import pauses
from gemmscope.program.trace.spec import Pause, StepMark
from tests.fakes import traces


def test_the_unrecorded_step_is_the_median_so_a_stall_does_not_count():
    times = np.cumsum([0] + [2000] * 10 + [90_000] + [2000] * 10)
    progress = tuple(zip(times.tolist(), range(0, 32 * len(times), 32), strict=True))
    trace = traces.trace(traces.loop(4), pauses=[Pause(0, 10**6, int(times[-1]), 700, progress)])
    assert pauses.unrecorded_step_ns(trace, 80) == pytest.approx(5000)
    assert pauses.unrecorded_step_ns(trace, 1000) is None


def test_a_marked_step_that_a_pause_cuts_short_is_left_out():
    whole = [
        ("yes", 0, 100 * step + 20 * place + 5, 100 * step + 20 * place + 20) for step in range(9) for place in range(5)
    ]
    launches = [launch for launch in whole if not 440 < launch[2] < 660]
    marks = [StepMark(0, 100_000 * step, 100_000) for step in range(9)]
    run = traces.run(launches, queued_ns=[1000] * len(launches), steps=marks, pauses=[Pause(0, 440_000, 220_000)])
    account = account_of(run)
    assert (account.steps.count, account.launches) == (6, 5)
