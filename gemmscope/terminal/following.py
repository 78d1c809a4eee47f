"""Following a job from a terminal until it ends or a signal stops it."""

import contextlib
import signal
import sys
import threading
from collections.abc import Iterator

from rich.console import Console
from rich.progress import Progress

from gemmscope.runner.gpu_queue import GpuQueue
from gemmscope.runner.job import Job


@contextlib.contextmanager
def stop_signals() -> Iterator[list[int]]:
    """Collects Ctrl-C, a scheduler's SIGTERM and a closed terminal's SIGHUP, which then end nothing by themselves."""
    received: list[int] = []
    with contextlib.ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
                # What nohup has set to be ignored stays so.
                if signal.getsignal(number) != signal.SIG_IGN:
                    earlier = signal.signal(number, lambda caught, _: received.append(caught))
                    stack.callback(signal.signal, number, earlier)
        yield received


def follow(queue: GpuQueue, job: Job, signals: list[int]) -> None:
    """Returns when the job has ended. It is stopped as soon as `signals` holds one."""
    # The measurement goes on when its progress can no longer be shown.
    with contextlib.suppress(OSError):
        _show_progress(job, signals)
    while not job.wait(0.1):
        if signals and not job.stopped:
            queue.stop(job)


def _show_progress(job: Job, signals: list[int]) -> None:
    console = Console(stderr=True)
    with Progress(console=console, transient=True, auto_refresh=False, disable=not console.is_terminal) as progress:
        task = progress.add_task("Measuring", total=None)
        announced = {""}
        while not job.wait(0.1) and not signals:
            progress.update(task, completed=job.progress[0], total=job.progress[1] or None, refresh=True)
            if (holder := job.holder) not in announced:
                print(f"Waiting: {holder} is measuring on this GPU.", file=sys.stderr)
                announced.add(holder)
