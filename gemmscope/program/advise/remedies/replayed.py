"""The remedies that change a GEMM, and are measured by replaying it beside what they make of it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import ClassVar, NamedTuple

from gemmscope.core.gemm import Gemm
from gemmscope.core.wording import counted, duration, figures
from gemmscope.program.advise.change import Change
from gemmscope.program.advise.examined import LEAST_SHARE, Program, places
from gemmscope.program.advise.remedies.remedy import Remedy
from gemmscope.program.advise.replays import TOLERANCE, Measured, Saving
from gemmscope.program.shapes import padding
from gemmscope.program.trace.called import Called

_MOST_REPLAYED = 24
# The GEMMs that a remedy touches are replayed up to this share of their time.
_ENOUGH = 0.99
# A later option must save this much more of its GEMMs' time to be advised in place of an earlier one.
_CLEARLY_MORE = 0.02
# A share of the GEMMs' own time. Less is not worth changing a model for.
_LEAST_GAIN = 1 - 1 / padding.LEAST_GAIN


class Option(NamedTuple):
    variants: Mapping[Called, Gemm]
    """What it makes of each GEMM that it touches, the costliest first."""
    action: str = ""


class GemmRemedy(Remedy):
    needs_trace = False
    usual_gain: ClassVar[float] = 0.0
    """The share of the GEMMs' time that ranks it before a replay. With 0 it is named only if a replay gains."""

    def variant(self, call: Called, program: Program) -> Gemm | None:
        """None for a GEMM that it does not apply to."""
        raise NotImplementedError

    def explain(self, option: Option, saving: Saving, program: Program) -> Change:
        """The words alone. `saving` has no pairs where nothing was replayed."""
        raise NotImplementedError

    def choices(self, program: Program) -> Iterator[Sequence[Option]]:
        """Of each sequence at most one is advised. The likeliest stands first."""
        variants = {call: self.variant(call, program) for call in program.called}
        yield [Option({call: gemm for call, gemm in variants.items() if gemm and program.runs(gemm)})]

    def is_certain(self, option: Option) -> bool:
        """Whether the cause is plain without a replay."""
        return bool(self.usual_gain)

    def least_us(self, program: Program, whole_us: float) -> float:
        return LEAST_SHARE * whole_us

    def gemms_to_replay(self, program: Program) -> Iterator[tuple[Gemm, ...]]:
        for option in (option for options in self._worth_a_look(program) for option in options):
            left_us = _ENOUGH * sum(call.weight_us for call in option.variants)
            for call in [*option.variants][:_MOST_REPLAYED]:
                if left_us > 0:
                    yield call.gemm, option.variants[call]
                left_us -= call.weight_us

    def changes(self, program: Program, measured: Measured) -> Iterator[Change]:
        for options in self._worth_a_look(program):
            savings = [measured.saving(option.variants) for option in options]
            most_us = max(it.saved_us - _CLEARLY_MORE * (it.before_us - it.saved_us) for it in savings)
            option, saving = next(pair for pair in zip(options, savings, strict=True) if pair[1].saved_us >= most_us)
            doubtful = measured.saving(option.variants, matching=False)
            least_us = self.least_us(program, measured.whole_us)
            if _gains(saving, least_us):
                change = self._change(option, saving, program, measured)
                left_out = f" No saving is counted for {_mismatched(doubtful)}." if doubtful.pairs else ""
                yield replace(change, detail=change.detail + left_out, evidence="replay", saved_us=saving.saved_us)
            elif _gains(doubtful, least_us):
                change = self._change(option, doubtful, program, measured)
                yield replace(change, detail=f"{change.detail} No saving is promised for {_mismatched(doubtful)}.")
            elif not (saving.pairs or doubtful.pairs) and self.is_certain(option):
                yield self._change(option, saving, program, measured)

    def _worth_a_look(self, program: Program) -> Iterator[Sequence[Option]]:
        least_us = self.least_us(program, program.step_us)
        return (
            it for it in self.choices(program) if it[0].variants and program.weight_us([*it[0].variants]) >= least_us
        )

    def _change(self, option: Option, saving: Saving, program: Program, measured: Measured) -> Change:
        change, touched = self.explain(option, saving, program), tuple(call.gemm for call in option.variants)
        weight_us, rate = program.weight_us([*option.variants]), ""
        if saving.pairs:
            flop = sum(replay.call.calls * replay.call.gemm.flop for replay, _ in saving.pairs) / measured.steps / 1e6
            rates = (figures(flop / time_us) for time_us in (saving.before_us, saving.before_us - saving.saved_us))
            rate = " The rate goes from {} to {} TFLOP/s.".format(*rates)
        gain = saving.saved_us / saving.before_us if saving.pairs else self.usual_gain
        return replace(
            change,
            detail=change.detail + rate,
            gemms=touched,
            where=places(program.rows_of(set(touched))) if program.spec.traced else (),
            at_stake_us=program.at_stake_us([*option.variants]),
            cause=change.cause or counted(len(touched), "GEMM"),
            rank_us=gain * weight_us,
        )


def _gains(saving: Saving, least_us: float) -> bool:
    return saving.saved_us > max(saving.noise_us, least_us, _LEAST_GAIN * saving.before_us)


def _mismatched(saving: Saving) -> str:
    replay = saving.pairs[0][0]
    times = f"{duration(replay.time_us)} against {duration(replay.call.traced_us or 0)}"
    return f"{counted(len(saving.pairs), 'GEMM')} whose replay differs from the trace by over {TOLERANCE:.0%} ({times})"
