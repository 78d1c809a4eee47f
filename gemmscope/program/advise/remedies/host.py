"""Why the GPU is idle: launches, waits for it, loading data, the host's other work, and other processes."""

from collections.abc import Iterator

import pandas as pd

from gemmscope.core.wording import counted, duration, percent, some_of
from gemmscope.program.advise.change import Change
from gemmscope.program.advise.examined import HOST_BOUND_BELOW, Program
from gemmscope.program.advise.remedies.remedy import Remedy
from gemmscope.program.advise.replays import Measured
from gemmscope.program.trace.pauses import PROFILER_LAUNCH_US, RECORDER_LAUNCH_US

_LEAST_LAUNCHES, _LEAST_SHARE = 0.15, 0.05
# A wait that comes less often, as for a log line, lies between steps.
_IN_EACH_STEP = 0.9


class Launches(Remedy):
    key, needs_nvidia = "cuda_graphs", False

    def changes(self, program: Program, measured: Measured) -> Iterator[Change]:
        account = program.account
        idle_us = account.idle["launches"]
        if not _launches_for_itself(program) or idle_us < _LEAST_LAUNCHES * program.step_us:
            return
        why = (
            f"The GPU runs a step's {account.launches:,.0f} kernels faster than the host launches them, and waits for "
            f"{duration(idle_us)}.{recording_effect(program)}"
        )
        action, price = (
            "launch the kernels from CUDA graphs",
            "Shapes must stay fixed, and each replay overwrites its outputs.",
        )
        how = program.advice_for(
            PyTorch='model.compile(mode="reduce-overhead"), or torch.cuda.graph around the step, with capturable=True '
            "in an optimizer that takes it.",
            other="Capture a step between cudaStreamBeginCapture and cudaStreamEndCapture, on a stream of your own.",
        )
        if (obstacle := _why_no_graphs(program)) is not None:
            action, price, why = "launch fewer and larger kernels", "", f"{why} {obstacle}".strip()
            how = program.advice_for(
                PyTorch="A larger batch, or model.compile() in its default mode.",
                JAX="Put the whole step into one jax.jit, and its loops into jax.lax.scan.",
                CuPy="Work on larger arrays, and fuse chains of operations with @cupy.fuse().",
                other="A larger batch, or fused kernels.",
            )
        yield Change(
            self.key,
            action,
            why,
            price,
            how,
            at_stake_us=idle_us,
            cause="waiting for launches",
            rank_us=(0.8 if obstacle is None else 0.65) * idle_us,
            frees_host=True,
        )


class Waits(Remedy):
    key, needs_nvidia = "waits", False

    def changes(self, program: Program, measured: Measured) -> Iterator[Change]:
        idle_us, waits = program.account.idle["waits"], program.account.waits
        if _launches_for_itself(program) and idle_us >= _LEAST_SHARE * program.step_us:
            yield Change(
                self.key,
                "wait for the GPU less often",
                f"The host waits for the GPU {_how_often(waits)}, in {_calls(waits)}. After each wait the GPU has "
                f"nothing queued.{recording_effect(program)}",
                how=program.advice_for(
                    PyTorch="Keep results on the GPU, and read them every so many steps. .item(), .cpu(), print, "
                    "an `if` on a tensor and indexing by a mask all wait.",
                    other="Keep results on the GPU, and read them every so many steps.",
                ),
                at_stake_us=idle_us,
                cause="an idle GPU after the host has waited for it",
                rank_us=0.6 * idle_us,
                frees_host=True,
            )


class DataLoading(Remedy):
    key, needs_nvidia = "data_loading", False

    def changes(self, program: Program, measured: Measured) -> Iterator[Change]:
        idle_us = program.account.idle["data_loading"]
        if _idle_in_each_step(program, idle_us, _LEAST_SHARE):
            yield Change(
                self.key,
                "load the data in other processes",
                "The GPU is idle while the host prepares the next batch.",
                how=program.advice_for(
                    PyTorch="DataLoader(num_workers=8, pin_memory=True, persistent_workers=True), or more workers.",
                    other="Prepare the next batches while the GPU works on this one.",
                ),
                at_stake_us=idle_us,
                cause="waiting for data",
                rank_us=0.9 * idle_us,
                frees_host=True,
            )


class HostWork(Remedy):
    key, needs_nvidia = "host", False

    def changes(self, program: Program, measured: Measured) -> Iterator[Change]:
        idle_us, whose = program.account.idle["host"], "its" if program.host_bound else "the host's"
        if _idle_in_each_step(program, idle_us, 2 * _LEAST_SHARE):
            yield Change(
                self.key,
                f"shorten {whose} work between launches",
                "The GPU is idle in gaps that are too long for a launch, so the host is doing something else.",
                how="Find that work with a CPU profiler such as py-spy, and move it to another thread or process.",
                at_stake_us=idle_us,
                cause="waiting for other work on the host",
                rank_us=0.6 * idle_us,
                frees_host=True,
            )


class SharedGpu(Remedy):
    key, needs_nvidia = "shared_gpu", False

    def changes(self, program: Program, measured: Measured) -> Iterator[Change]:
        idle_us = program.account.idle["queued"]
        if _idle_in_each_step(program, idle_us, 2 * _LEAST_SHARE):
            action = "find what holds up the launched kernels"
            why = (
                "Either another process has the GPU, which also makes the other times here too long, or they wait for "
                "an event of another GPU."
            )
            if program.account.shared and program.account.shared.is_sure:
                action, why = "stop sharing the GPU", "The other process also interrupts kernels that have begun."
            yield Change(
                self.key,
                action,
                f"Kernels wait for over a millisecond after their launch while this process runs nothing. {why}",
                how="`gemmscope monitor` lists the processes on each GPU. Run the program on a GPU of its own.",
                at_stake_us=idle_us,
                cause="launched kernels that could not start",
                rank_us=idle_us,
            )


def recording_effect(program: Program) -> str:
    """A sentence, with a space before it, where the program might not be bound by the host without recording."""
    account = program.account
    # They differ where the step was also timed with nothing recording.
    if account.step_us != account.recorded_us or not program.spec.traced:
        return ""
    per_launch_us = PROFILER_LAUNCH_US if program.spec.traced.spec.profile else RECORDER_LAUNCH_US
    added_us = (1 - account.graphed_share) * account.launches * per_launch_us
    busy_us = program.step_us - program.idle_us
    busy_share = busy_us / (busy_us + max(0.0, program.idle_us - added_us) or 1)
    if busy_share < HOST_BOUND_BELOW:
        return ""
    return (
        f" Recording may be the cause: at its worst, {per_launch_us:g} µs a launch, the GPU would be "
        f"{percent(busy_share)} busy without it."
    )


def _idle_in_each_step(program: Program, idle_us: float, least_share: float) -> bool:
    return program.has_loop and program.account.steps.repeats and idle_us >= least_share * program.step_us


def _launches_for_itself(program: Program) -> bool:
    """The user cannot change the launches and waits inside a solver."""
    return program.has_loop and 2 * len(program.of_kind("solver")) < len(program.work)


def _why_no_graphs(program: Program) -> str | None:
    """None where CUDA graphs are safe, and otherwise a sentence, or nothing where they need no mention."""
    account = program.account
    if not program.nvidia or program.framework == "JAX" or account.graphed_share > 0.5:
        return ""
    if account.waits["count"].sum() >= _IN_EACH_STEP:
        return f"A CUDA graph cannot hold the step as long as it waits for the GPU, in {_calls(account.waits)}."
    if not (account.steps.repeats and account.steps.fixed):
        return "CUDA graphs need the same kernels and sizes in each step, which this trace does not show."
    if program.framework == "CuPy" and not program.of_kind("gemm", "solver").empty:
        return "CuPy cannot capture its cuBLAS calls in a CUDA graph."
    return None


def _calls(waits: pd.DataFrame) -> str:
    rows = waits.sort_values("count", ascending=False)
    parts = zip(rows["operator"], rows["call"], rows["line"], strict=True)
    names = [(operator or call) + (f" at {line}" if line else "") for operator, call, line in parts]
    return some_of(names or ["a copy"], 2)


def _how_often(waits: pd.DataFrame) -> str:
    count = round(waits["count"].sum())
    return f"{counted(count, 'time')} a step" if count > 1 else "once a step" if count else "in some steps"
