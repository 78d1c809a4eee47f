"""Made-up stretches. The loads are those that an H100 shows."""

from datetime import UTC, datetime

from gemmscope.core.activity import Sample
from gemmscope.questions.monitor.spec import MonitorRun, MonitorSpec, Watched
from tests.fakes import made_up

IDLE = dict.fromkeys(Sample._fields[2:-3], 0) | {"clock_mhz": 1980, "power_w": 100, "throttle_reasons": 0}
_BUSY = IDLE | {"utilization": 100, "busy": 100, "sm": 98}
BF16 = _BUSY | {"tensor": 93, "hmma": 93, "dram": 25}
SGEMM = _BUSY | {"fp32": 77, "dram": 4}
DGEMM = _BUSY | {"tensor": 95, "fp64_tensor": 95, "dram": 18}
ELEMENTWISE = _BUSY | {"fp32": 1, "dram": 89}
TINY = IDLE | {"utilization": 22, "busy": 22, "sm": 0.4}
UNCOUNTED = {"utilization": 100, "clock_mhz": 1410}


def watched(*parts, gpu=0, **fields):
    """Each part is a load and its seconds."""
    loads = [load for load, seconds in parts for _ in range(round(5 * seconds))]
    samples = [Sample(round(0.2 * number, 1), 0.2, **load) for number, load in enumerate(loads, 1)]
    return Watched(gpu=gpu, max_clock_mhz=1980, samples=samples, **fields)


def run(*gpus):
    created = datetime(2026, 1, 2, tzinfo=UTC)
    return MonitorRun(created=created, spec=MonitorSpec(), conditions=made_up.conditions(), results=gpus, complete=True)
