import subprocess
import sys
import time

import pytest

from gemmscope.core.paths import APP_DIR

_NEIGHBOUR = """
import sys, time
from gemmscope.gpu import timer
step = timer.Step(timer.plain_stream(0), timer.spin(int(sys.argv[1]) * 1000))
timer.warm([step])
print(flush=True)
for _ in range(1500):
    timer.warm([step])
    time.sleep(int(sys.argv[2]) / 1000)
"""


@pytest.fixture
def nvml(monkeypatch):
    """Sets what NVML answers, by the end of each function's name. It denies the rest."""
    import pynvml

    from gemmscope.gpu import telemetry

    def deny(*_):
        raise pynvml.NVMLError(pynvml.NVML_ERROR_NO_PERMISSION)

    def answer(**answers):
        for name in [name for name in vars(pynvml) if name.startswith("nvmlDeviceGet")]:
            value = answers.get(name.removeprefix("nvmlDeviceGet"))
            monkeypatch.setattr(pynvml, name, deny if value is None else lambda *_, value=value: value)
        return telemetry

    monkeypatch.setattr("gemmscope.gpu.nvml.start", lambda: None)
    monkeypatch.setattr(telemetry, "_handle", object)
    monkeypatch.setattr("gemmscope.gpu.neighbours._paused_within", lambda _: True)
    return answer


@pytest.mark.toolkit
@pytest.mark.parametrize("name", ["CurrentClocksEventReasons", "CurrentClocksThrottleReasons"])
def test_a_denied_reading_costs_only_that_reading(nvml, name):
    reading = nvml(ClockInfo=1755, EnforcedPowerLimit=700_000, **{name: 0x25}).reading()
    assert (reading.clock_mhz, reading.power_w, reading.other_processes) == (1755, None, None)
    assert (reading.power_limit_w, reading.throttles) == (700, ("its power limit", "heat"))


@pytest.mark.toolkit
@pytest.mark.parametrize("drawing", [[], ["a game"]])
def test_a_graphics_process_is_probed_for(nvml, drawing):
    reading = nvml(ComputeRunningProcesses=["we"], GraphicsRunningProcesses=drawing).reading()
    assert (reading.other_processes, reading.contended) == (0, bool(drawing))


@pytest.mark.toolkit
def test_a_neighbour_that_is_idle_again_after_the_point_is_noticed(nvml, monkeypatch):
    from gemmscope.gpu import neighbours

    telemetry, pauses = nvml(ComputeRunningProcesses=["we", "they"]), [True]
    monkeypatch.setattr(neighbours, "_paused_within", lambda _: bool(pauses and pauses.pop()))
    for contended in (True, False):
        telemetry.begin_point()
        neighbours.watch.rest(0)
        assert telemetry.reading().contended == contended


@pytest.mark.gpu
@pytest.mark.alone
@pytest.mark.parametrize(("busy_ms", "idle_ms"), [(20, 0), (5, 5), (80, 80)])
def test_no_time_that_a_neighbour_has_changed_goes_without_a_warning(busy_ms, idle_ms):
    from gemmscope.core.gemm import Gemm
    from gemmscope.core.stats import median
    from gemmscope.measuring.group import Group
    from gemmscope.runner import backend

    def measure():
        point = Group(gemms=(Gemm.parse("cublas:f32:2048"),))
        (timing,), reading = backend.measure(0, "gemmscope.measuring.group", point)
        return median(timing.samples_us), reading.contended

    alone_us, contended = measure()
    assert not contended
    command = [sys.executable, "-c", _NEIGHBOUR, str(busy_ms), str(idle_ms)]
    with subprocess.Popen(command, cwd=APP_DIR, stdout=subprocess.PIPE) as neighbour:
        try:
            neighbour.stdout.readline()
            tries = [time.sleep(0.007 * turn) or measure() for turn in range(10)]
        finally:
            neighbour.kill()
    print([(round(time_us / alone_us, 2), contended) for time_us, contended in tries])
    slowed = [contended for time_us, contended in tries if time_us > 1.05 * alone_us]
    assert slowed and all(slowed)
