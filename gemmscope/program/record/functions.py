"""What a program's kernels are, from their SASS. A disassembly is slow, so it is spent on those whose time matters."""

import sys
import time
from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from gemmscope.gpu import cubins, evidence
from gemmscope.gpu.cupti import Record
from gemmscope.gpu.names import tensor_use_by_name
from gemmscope.program.account import autotuning
from gemmscope.program.record.recording import Recording
from gemmscope.program.trace.spec import Function

# A kernel with this share of the time is always read. Shorter ones are, while there are few disassemblies.
_MATTERS, _MOST_DISASSEMBLIES = 0.005, 48
_QUIET_SECONDS = 1
NOT_READ = f"each takes under {_MATTERS:.1%} of the time"


def described(recordings: Sequence[Recording], why_no_code: str = "") -> dict[tuple[str, int], Function]:
    """By a kernel's symbol and registers. `why_no_code` is the cause where no code was seen being loaded."""
    for recording in recordings:
        for cubin in recording.cubins():
            cubins.keep(cubin)
    shares = _shares(recordings)
    examples = [Record(symbol, 0, 0, 0, 0, (1, 1, 1), (1, 1, 1), registers, 0) for symbol, registers in shares.index]
    chosen = list(_chosen(examples, shares.tolist()))
    evidence.prepare(chosen)
    read = {record: _from_sass(record, why_no_code) for record in _with_progress(chosen)}
    return {(record.symbol, record.registers): read.get(record) or _by_name(record) for record in examples}


def _shares(recordings: Sequence[Recording]) -> pd.Series:
    """Of all the time, or of that of the last launches, which are past any autotuning. The largest first."""
    parts = []
    for recording in recordings:
        kernels = np.sort(recording.kernels, order="start")
        length = np.where(_is_xlas_candidate(recording, kernels), 0.0, kernels["end"] - kernels["start"])
        late = np.where(np.arange(len(length)) >= 0.75 * len(length), length, 0)
        rows = pd.DataFrame({"name": kernels["name"], "registers": kernels["registers"], "all": length, "late": late})
        sums = rows.groupby(["name", "registers"], as_index=False).sum()
        parts.append(sums.assign(name=[recording.text(name) for name in sums["name"].tolist()]))
    sums = pd.concat(parts).groupby(["name", "registers"]).sum()
    return (sums / sums.sum().clip(lower=1)).max(axis=1).sort_values(ascending=False, kind="stable")


def _is_xlas_candidate(recording: Recording, kernels: np.ndarray) -> np.ndarray:
    """XLA's autotuner checks its buffers right after each one."""
    checks = [name for name in np.unique(kernels["name"]) if autotuning.XLA_CHECKS.search(recording.text(int(name)))]
    places, signs = np.arange(len(kernels)), np.flatnonzero(np.isin(kernels["name"], checks))
    return np.r_[signs, np.inf][np.searchsorted(signs, places, side="right")] - places <= autotuning.TUNING_LAUNCHES


def _chosen(examples: Sequence[Record], shares: Sequence[float]) -> Iterator[Record]:
    disassemblies = 0
    for record, share in zip(examples, shares, strict=True):
        needed = evidence.disassemblies_for(record)
        if share >= _MATTERS or not needed or disassemblies + needed <= _MOST_DISASSEMBLIES:
            disassemblies += needed
            yield record


def _with_progress(records: Sequence[Record]) -> Iterator[Record]:
    """A terminal's line is rewritten. A log gets a line every few seconds."""
    in_place = sys.stderr.isatty()
    due, shown = time.monotonic() + _QUIET_SECONDS, False
    for done, record in enumerate(records):
        if time.monotonic() >= due:
            line = f"gemmscope: reading SASS, {done} of {len(records)} kernels"
            print(line, end="\r" if in_place else "\n", file=sys.stderr, flush=True)
            due, shown = time.monotonic() + (0.1 if in_place else 5), True
        yield record
    if shown and in_place:
        print("\x1b[K", end="", file=sys.stderr, flush=True)


def _from_sass(record: Record, why_no_code: str) -> Function:
    kernel = evidence.describe(record)
    unread = (why_no_code if not cubins.holding(record.symbol) else "") or evidence.why_no_sass(record) or ""
    return Function(name=kernel.name, registers=record.registers, tensor=kernel.tensor, unread=unread)


def _by_name(record: Record) -> Function:
    name = evidence.demangle(record.symbol)
    return Function(name=name, registers=record.registers, tensor=tensor_use_by_name(name), unread=NOT_READ)
