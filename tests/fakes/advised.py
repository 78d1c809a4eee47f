"""Made-up training steps, and the advice on them from the simulated GPU."""

from gemmscope.program.advise.measure import points
from gemmscope.program.advise.spec import AdviseSpec
from gemmscope.program.advise.verdict import of_run
from tests.fakes import made_up, simulated
from tests.fakes.advise import time_us

LAYER = "cublas:bf16:8192x3072x768:epilogue=bias"


def head(vocabulary):
    sizes = {"NT": f"8192x{vocabulary}x768", "NN": f"8192x768x{vocabulary}", "TN": f"{vocabulary}x768x8192"}
    return [f"cublas:bf16:{size}:layout={layout}" for layout, size in sizes.items()]


def step(*gemms, other_us=5000, slower=1.0):
    return [*((gemm, slower * time_us(gemm)) for gemm in gemms), (None, other_us)]


def advised(traced):
    run, measured = made_up.run(AdviseSpec.of_trace(traced), []), 0
    while len(every := points(run)) > measured:
        run, measured = (
            run.extended(tuple(simulated.measure("gemmscope.program.advise.measure", every[measured]))),
            measured + 1,
        )
    return run


def changes_of(run):
    return of_run(run).changes
