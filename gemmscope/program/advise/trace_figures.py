"""A trace's own title and table, with the picture of its step."""

from gemmscope.present.exported import Metric
from gemmscope.program.account import metrics as of_account
from gemmscope.program.account.ledger import account_of
from gemmscope.program.advise import picture
from gemmscope.program.trace import figures
from gemmscope.program.trace.spec import TraceRun

title, table, slices, summary = figures.title, figures.table, figures.slices, picture.summary


def verdict(run: TraceRun) -> str:
    return summary(run).verdict


def metrics(run: TraceRun) -> list[Metric]:
    account = account_of(run)
    return [*of_account.of_step(account), *of_account.of_kernels(account)]
