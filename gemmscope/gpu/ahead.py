"""Filling the disk caches with kernels that are likely to be asked for. Needs no GPU."""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

from gemmscope.core.conditions import Card
from gemmscope.gpu import cubins, evidence
from gemmscope.gpu.compiler import architecture, compile_source
from gemmscope.gpu.protocol import Build

_MOST_THREADS = 4


def compile_ahead(builds: Sequence[Build], card: Card) -> None:
    """In the background. It lowers this process's priority, so give it one of its own."""
    os.setpriority(os.PRIO_PROCESS, 0, 19)
    # Most cores stay free for the worker that launches and times.
    compile_all(builds, card, max(1, min(_MOST_THREADS, len(os.sched_getaffinity(0)) // 4)))


def compile_all(builds: Sequence[Build], card: Card, threads: int) -> None:
    """Compile each kernel and read its SASS."""

    def compile_one(build: Build) -> None:
        cubins.keep(compile_source(build.source, build.defines, architecture(card.capability)))
        evidence.read(build.entry)

    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(compile_one, builds))
