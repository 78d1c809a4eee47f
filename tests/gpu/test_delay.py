"""How delays follow the copy rate, with a made-up copy engine."""

from unittest import mock

import pytest

pytestmark = pytest.mark.toolkit

RATE, LAG_US = 50_000, 10


@pytest.fixture
def took_us(monkeypatch):
    """Runs one delay on an engine that copies at this share of the rate that it was calibrated at."""
    from gemmscope.gpu import delay

    cupy = mock.Mock()
    monkeypatch.setattr(delay, "cupy", cupy)
    monkeypatch.setattr(delay.Timer, "_rate", lambda _: RATE)
    timer = delay.Timer()

    def run(asked_us, share=1):
        cupy.reset_mock()
        timer.events_after(cupy.cuda.Event(), [0, asked_us])
        copied = sum(call.args[2] for call in cupy.cuda.runtime.memcpyAsync.call_args_list)
        took = LAG_US + copied / (share * RATE)
        timer.correct(asked_us, took)
        return took

    return run


@pytest.mark.parametrize("share", [0.2, 2 / 3, 1, 1.5])
@pytest.mark.parametrize("asked_us", [100, 1000, 50_000])
def test_one_run_corrects_a_delay(took_us, asked_us, share):
    took_us(asked_us, share)
    assert took_us(asked_us, share) == pytest.approx(asked_us + LAG_US, rel=0.001)


def test_a_disturbed_run_leaves_short_delays_alone_and_long_ones_recover(took_us):
    took_us(1000, share=0.001)
    assert took_us(80) == pytest.approx(80 + LAG_US)
    took_us(1000)
    assert took_us(1000) == pytest.approx(1000 + LAG_US)
