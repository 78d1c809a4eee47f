"""What takes the time and has no switch: communication, a solver, and GEMMs at the memory's limit."""

from collections.abc import Iterator

from gemmscope.core import peaks, roofline
from gemmscope.core.conditions import Card
from gemmscope.core.gemm import Gemm
from gemmscope.core.wording import duration, figures, listed
from gemmscope.program.advise.change import Change
from gemmscope.program.advise.examined import Program, places
from gemmscope.program.advise.remedies.remedy import Remedy
from gemmscope.program.advise.replays import Measured
from gemmscope.program.shapes import padding

_LEAST_SHARE = 0.1
# FLOP per byte. Every GPU with tensor cores is bound by memory below this.
_LOW_INTENSITY = 20
# With fewer bytes, a kernel spends its time starting and draining.
_FEW_BYTES = 2**22
_ROUTINES = {"lu": "LU", "cholesky": "Cholesky", "qr": "QR", "triangular": "triangular solves"}


class Communication(Remedy):
    key, needs_nvidia = "communication", False

    def changes(self, program: Program, measured: Measured) -> Iterator[Change]:
        if (stake_us := program.account.parts["communication"].us) >= _LEAST_SHARE * program.step_us:
            yield Change(
                self.key,
                "hide the communication behind compute",
                "No other kernel runs beside these collectives. Their time includes waiting for the slowest rank, so "
                "first compare the ranks' steps.",
                how="Even out the ranks' work, start collectives earlier and asynchronously, send gradients in 16 "
                "bits, or accumulate them over several batches.",
                where=places(program.of_kind("communication")),
                at_stake_us=stake_us,
                cause="communication that nothing hides",
                rank_us=0.5 * stake_us,
            )


class Solver(Remedy):
    key, needs_nvidia = "solver", False

    def changes(self, program: Program, measured: Measured) -> Iterator[Change]:
        rows = program.of_kind("solver")
        if (stake_us := float(rows["us"].sum())) < 2 * _LEAST_SHARE * program.step_us:
            return
        times = rows.groupby("detail", observed=True)["us"].sum().nlargest(3)
        parts = [f"{_ROUTINES.get(str(name), name)} {duration(us)}" for name, us in times.items() if name]
        yield Change(
            self.key,
            "give the solvers less to do",
            f"The library chooses the kernels inside these routines{f' ({listed(parts)})' if parts else ''}, so only "
            "another algorithm helps.",
            how="Factorize a matrix once and keep the factor, solve for all right-hand sides in one call, use Cholesky "
            "or a triangular solve in place of LU where the matrix allows, and "
            "ask only for the eigenvalues or vectors that you need.",
            where=places(rows),
            at_stake_us=stake_us,
            cause="factorizations and solves",
            rank_us=0.15 * stake_us,
        )


class MemoryBound(Remedy):
    key, needs_trace, needs_nvidia = "memory", False, False

    def changes(self, program: Program, measured: Measured) -> Iterator[Change]:
        # An unaligned GEMM has a slow kernel, and is not yet at its memory's limit.
        card, found = program.card, measured.replays
        bound = [call for call in program.called if _is_memory_bound(call.gemm, card) and padding.is_aligned(call.gemm)]
        times = {call: call.traced_us or (found[call].time_us if call in found else None) for call in bound}
        bound = [call for call in bound if not _is_latency_bound(call.gemm, times[call], card)]
        if not bound or program.weight_us(bound) < _LEAST_SHARE * (program.step_us - program.idle_us):
            return
        timed = {call: time_us for call in bound if (time_us := times[call])}
        action, rate, total_us = "bound by memory", "", sum(call.calls * time_us for call, time_us in timed.items())
        if timed:
            gb_per_s = sum(call.calls * call.gemm.moved_bytes for call in timed) / total_us / 1000
            action += f" at {figures(gb_per_s)} GB/s"
            if card and card.memory_gb_per_s > 0:
                rate = f" That rate is {roofline.against_dram(gb_per_s / card.memory_gb_per_s)}."
        yield Change(
            self.key,
            f"{action}: nothing to gain from the kernel",
            f"These GEMMs do too little arithmetic for the bytes that they move.{rate} "
            "Only fewer bytes for each result help: a larger batch, or weights in a narrower type.",
            gemms=tuple(call.gemm for call in bound),
            at_stake_us=total_us / program.steps,
            cause="memory-bound GEMMs",
            is_limit=True,
        )


def _is_memory_bound(gemm: Gemm, card: Card | None) -> bool:
    ridge = card and roofline.ridge(card, peaks.peak_tflops(card, gemm, tensor=gemm.allows_tensor_cores))
    # Half the ridge point, since a GEMM near it is bound by both.
    return roofline.intensity(gemm) < (ridge / 2 if ridge else _LOW_INTENSITY)


def _is_latency_bound(gemm: Gemm, time_us: float | None, card: Card | None) -> bool:
    if time_us and card and card.memory_gb_per_s > 0:
        return roofline.gb_per_s(gemm, time_us) < roofline.FAR_UNDER * card.memory_gb_per_s
    return gemm.moved_bytes < _FEW_BYTES
