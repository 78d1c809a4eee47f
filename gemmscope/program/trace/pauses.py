"""The stretches in which the recorder was paused: how long they were, and how fast the program ran in them."""

import numpy as np

from gemmscope.program.trace.spec import Pause, StepMark, Trace

# The most that recording adds on the host for a launch: see docs/trace.md.
RECORDER_LAUNCH_US, PROFILER_LAUNCH_US = 10, 15


def of_process(trace: Trace, process: int = 0) -> list[Pause]:
    return [pause for pause in trace.pauses if pause.process == process]


def is_paused_in(trace: Trace, step: StepMark) -> bool:
    return any(
        pause.start_ns < step.start_ns + step.duration_ns and step.start_ns < pause.start_ns + pause.duration_ns
        for pause in of_process(trace, step.process)
    )


def interrupt(trace: Trace, spans_ns: np.ndarray, process: int = 0) -> np.ndarray:
    """For each row of a start and an end on the GPU, whether launches are missing from it.

    The GPU may still run recorded kernels early in a pause.
    """
    found = np.zeros(len(spans_ns), bool)
    for pause in of_process(trace, process):
        middle_ns, end_ns = pause.start_ns + pause.duration_ns / 2, pause.start_ns + pause.duration_ns
        found |= (spans_ns[:, 0] < end_ns) & (spans_ns[:, 1] > middle_ns)
    return found


def unrecorded_step_ns(trace: Trace, launches_per_step: float, process: int = 0) -> float | None:
    """The median time that the host took for so many launch calls in the pauses. A CUDA graph's launch is one call.

    The recorder pauses by itself only in a loop that is bound by the host, and resumes at any new kernel.
    """
    times: list[float] = []
    for pause in of_process(trace, process):
        if launches_per_step > 0 and len(pause.progress) > 1:
            elapsed_ns, launches = np.array(pause.progress, float).T
            steps = min(int((launches[-1] - launches[0]) / launches_per_step), 10_000)
            marks = launches[0] + launches_per_step * np.arange(steps + 1)
            times += np.diff(np.interp(marks, launches, elapsed_ns)).tolist()
    return float(np.median(times)) if times else None
