"""What to change in a program: the ranked list as a table, and its numbers for a comparison."""

import pandas as pd

from gemmscope.present import timings
from gemmscope.present.exported import Metric
from gemmscope.program.account.ledger import account_of
from gemmscope.program.account.metrics import of_step
from gemmscope.program.advise import picture
from gemmscope.program.advise import verdict as analysis
from gemmscope.program.advise.change import Change
from gemmscope.program.advise.spec import AdviseRun, Replayed
from gemmscope.program.advise.verdict import Advice
from gemmscope.program.trials import text as trial_text

_COLUMNS = ["change", "gemms", "saved_us", "share_percent", "saved_ms_per_step", "step_ms_after", "evidence"]

traced, title, slices, summary = picture.traced, picture.title, picture.slices, picture.summary


def verdict(run: AdviseRun) -> str:
    return analysis.verdict(analysis.of_run(run))


def table(run: AdviseRun) -> pd.DataFrame:
    return table_of(analysis.of_run(run))


def table_of(advice: Advice) -> pd.DataFrame:
    """`saved_us` is for all the steps that were traced. A trial that was not kept comes last, with its outcome."""
    steps = advice.program.steps_run
    rows = [
        (
            _with_limits(change),
            len(change.gemms),
            change.saved_us and round(steps * change.saved_us, 3),
            change.share and round(100 * change.share, 2),
            change.saved_ms_per_step and round(change.saved_ms_per_step, 4),
            change.step_ms_after and round(change.step_ms_after, 4),
            change.evidence,
        )
        for change in advice.changes
    ]
    tried = advice.spec.trials.trials if advice.spec.trials else ()
    latest = {trial.remedy: trial for trial in tried if trial.series == "everything" and trial.was_tried}
    rows += [
        (f"Not kept: {trial.title} ({trial_text.outcome(trial)})", 0, None, None, None, None, "trial")
        for trial in latest.values()
        if trial.outcome != "kept"
    ]
    return pd.DataFrame(rows, columns=_COLUMNS).astype(dict.fromkeys(_COLUMNS[2:-1], float))


def metrics(run: AdviseRun) -> list[Metric]:
    bursts = (result.timing for result in run.results if isinstance(result, Replayed) and result.method.pace == "burst")
    step = of_step(account_of(run.spec.traced, run.spec.untraced_us)) if run.spec.traced else []
    # A changed program calls other GEMMs.
    return [
        *step,
        *(timings.metric(timing, "Replay", str(timing.gemm))._replace(required=not step) for timing in bursts),
    ]


def _with_limits(change: Change) -> str:
    limits = ", ".join(filter(None, [change.scope, change.condition]))
    return f"{change.title} ({limits})" if change.saved_us and limits else change.title
