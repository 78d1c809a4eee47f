"""What was measured in the running program: its step, and each remedy that `advise --try` switched on."""

from typing import Annotated, Literal

from pydantic import AfterValidator, Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from gemmscope.core.base import Frozen
from gemmscope.core.paths import without_homes

LONGEST_TEXT, MOST_LINES, MOST_TRIALS = 400, 60, 40
_Text = Annotated[str, Field(max_length=LONGEST_TEXT)]
_Lines = Annotated[tuple[_Text, ...], Field(max_length=MOST_LINES)]

Interruption = Literal["", "signal", "duration"]
Outcome = Literal["kept", "no_gain", "slower", "raised", "nan", "timed_out", "crashed", "not_applicable", "not_reached"]


class StepTime(Frozen):
    """Steps of the program, timed on the GPU with nothing recording."""

    ms: PositiveFloat
    error_ms: NonNegativeFloat = 0
    """The standard error of `ms`."""
    steps: PositiveInt
    peak_bytes: NonNegativeInt = 0
    """The most that PyTorch had allocated. 0 where it was not measured."""


class Trial(Frozen):
    """One remedy, switched on in addition to those that were kept before it in its series."""

    remedy: _Text
    """tf32, bf16, channels_last, cudnn_benchmark, fused_optimizer, compile, cuda_graphs or hybrid.
    `together` opens the second series, with the remedies of the first that need no compiling."""
    title: _Text
    """Such as `bf16 autocast`."""
    series: Literal["everything", "same_precision"] = "everything"
    """The second runs only where the first kept a remedy that lowers the precision."""
    outcome: Outcome
    detail: Annotated[_Text, AfterValidator(without_homes)] = ""
    """The error, why the remedy was not tried, or why its time does not count."""
    lowers_precision: bool = False
    on: Annotated[tuple[_Text, ...], Field(max_length=MOST_TRIALS)] = ()
    """All remedies that were on in this trial."""
    before_ms: PositiveFloat | None = None
    after: StepTime | None = None
    output_change: NonNegativeFloat | None = None
    """The relative difference in norm that this remedy made to the model's outputs, on the same batch."""
    total_output_change: NonNegativeFloat | None = None
    """The same for all of `on`, against the unchanged program. Without compiling, where that is `uncompared`."""
    without_dropout: bool = False
    """The model draws random numbers, so it was compared in extra calls: uncompiled, and with dropout off."""
    uncompared: Literal["", "compiled", "random", "noise", "one_call"] = ""
    """Why there is no `output_change`. `text.py` has each reason in words."""
    compile_seconds: NonNegativeFloat = 0
    lines: _Lines = ()
    """To paste into the script."""
    all_lines: _Lines = ()
    """The same for all of `on`."""

    @property
    def was_tried(self) -> bool:
        return self.outcome not in ("not_applicable", "not_reached")

    @property
    def saved_ms(self) -> float:
        return self.before_ms - self.after.ms if self.before_ms and self.after else 0


class Trials(Frozen):
    step: _Text = ""
    """What ends a step, such as `AdamW.step() at train.py:47`. Empty where none was found."""
    baseline: StepTime | None = None
    trials: Annotated[tuple[Trial, ...], Field(max_length=MOST_TRIALS)] = ()
    paste_before: _Text = ""
    """The statement that the lines go before, such as `train.py:44`."""
    output_noise: NonNegativeFloat = 0
    """How far the outputs of two calls of the unchanged model differ, from the same seeds."""
    ranks: PositiveInt = 1
    steps_needed: NonNegativeInt = 0
    """About how many more steps the rest of the trials need, where the program ended before them."""
    interrupted: Interruption = ""
    """What ended the program before the trials, where it did not run out of steps."""
    notes: Annotated[tuple[Annotated[_Text, AfterValidator(without_homes)], ...], Field(max_length=12)] = ()
    """Sentences without their full stops."""

    @property
    def waterfall(self) -> list[Trial]:
        """The kept trials that lead from the baseline to `everything`, each starting where the last ended."""
        series = self.everything.series if self.everything else None
        return [trial for trial in self.trials if trial.outcome == "kept" and trial.series == series]

    @property
    def everything(self) -> Trial | None:
        """The trial with the shortest step. Its `on`, `all_lines` and `total_output_change` describe the total."""
        return _fastest(self.trials)

    @property
    def same_precision(self) -> Trial | None:
        """The same among the trials in which no remedy lowered the precision."""
        lowering = {trial.remedy for trial in self.trials if trial.lowers_precision}
        return _fastest(tuple(trial for trial in self.trials if lowering.isdisjoint(trial.on)))


def _fastest(trials: tuple[Trial, ...]) -> Trial | None:
    times = {trial: trial.after.ms for trial in trials if trial.outcome == "kept" and trial.after}
    return min(times, key=times.__getitem__, default=None)
