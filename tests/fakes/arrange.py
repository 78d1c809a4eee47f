"""Hand-made heats, in which back to back takes 200 µs."""

from gemmscope.questions.arrange.spec import Heat, Trial
from tests.fakes import made_up


def trial(pair, time_us, spread=0.001):
    granted = (pair[0].green, 132 - pair[0].green) if pair[0].green else None
    return Trial(streams=pair, samples_us=made_up.samples(time_us, spread), granted_sms=granted)


def heat(stage, pair, *trials):
    return Heat(stage=stage, asked=trial(pair, 200), fastest=trial(pair, 200), trials=trials)
