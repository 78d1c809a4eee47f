"""The real experiments on the simulated GPU, in this process."""

import contextlib
import functools
import importlib
from unittest import mock

from gemmscope.core.base import MeasurementError, Refusal
from gemmscope.core.conditions import Method
from gemmscope.core.run import Failure
from tests.fakes import advise, loops, made_up, scheduling, work
from tests.fakes.gpu import FakeGpu

# What work costs and how streams share the GPU, so that each question has round numbers to find.
_RULES = {
    "shapes": (work.with_a_cliff, scheduling.halfway),
    "overlap": (work.all_100_us, scheduling.halfway),
    "arrange": (work.all_100_us, scheduling.by_controls),
    "experts": (work.with_experts, scheduling.halfway),
    "urgent": (work.two_ms_at_4096, scheduling.in_waves),
}


@contextlib.contextmanager
def gpu(question="gemm", card=None, cost=None):
    usual_cost, schedule = _RULES.get(question, (work.at_fixed_rates, scheduling.halfway))
    fake = FakeGpu(card or made_up.card(), schedule)
    with (
        mock.patch("gemmscope.gpu.current._in_use", [fake]),
        mock.patch("gemmscope.work.ready._checked", {}),
        mock.patch("gemmscope.work.ready.prepare", lambda spec, slot: work.prepare(spec, cost or usual_cost)),
        mock.patch("gemmscope.probes.loops", loops, create=True),
        mock.patch("gemmscope.questions.shuffle.routes.plan", loops.plan),
        mock.patch("gemmscope.measuring.sustained.HEAT_US", 1),
        mock.patch("gemmscope.measuring.sustained._SAMPLE_US", 100),
    ):
        yield fake


def measure(module, point, card=None):
    question, pace = module.split(".")[-2], getattr(point, "method", Method()).pace
    with gpu(question, card, functools.partial(advise.cost, pace=pace) if question == "advise" else None) as fake:
        fake.has_counters = all(
            getattr(spec.work, "m", 0) != work.NO_COUNTERS for spec in getattr(point, "streams", ())
        )
        return importlib.import_module(module).measure(point)


def run(spec, capability=(9, 0), measure_point=None):
    """The run that a spec's points give, without a worker."""
    # Here, so that a worker starts without pandas and Plotly.
    from gemmscope.runner.job import Job

    job, card = Job(spec), made_up.card(capability=capability)
    job.begin(made_up.conditions(card=card))
    while job.active:
        point = job.next_point()
        try:
            job.record(
                measure_point(point) if measure_point else measure(job.question.experiment.__name__, point, card), None
            )
        except (Refusal, MeasurementError) as error:
            job.record([Failure(subject=str(point), message=str(error), refused=isinstance(error, Refusal))], None)
    return job.run
