"""The command that runs one GEMM under every math mode."""

from pathlib import Path
from typing import Annotated

import typer

from gemmscope.core.conditions import Method
from gemmscope.questions.modes.spec import DEFAULT_GEMM, ModesSpec
from gemmscope.terminal.execute import Common, Timer, execute
from gemmscope.terminal.groups import with_groups


@with_groups
def modes(
    gemm: Annotated[
        str | None,
        typer.Argument(
            help=f"The GEMM, as cublas:DTYPE:SIZE; by default {DEFAULT_GEMM}. "
            "With --a, only DTYPE, or nothing for every precision."
        ),
    ] = None,
    *,
    a: Annotated[Path | None, typer.Option("--a", help="Your own A, M×K, as a .npy file.")] = None,
    b: Annotated[Path | None, typer.Option("--b", help="Your own B, K×N, as a .npy file.")] = None,
    tolerance: Annotated[
        float | None,
        typer.Option("--tolerance", help="Name the fastest setting whose relative error is within this, such as 1e-3."),
    ] = None,
    timer: Timer,
    common: Common,
) -> None:
    """Run one GEMM under every cuBLAS math mode, or your own matrices in every precision."""
    execute(ModesSpec.parse(gemm, Method.from_flags(*timer), a, b, tolerance), **common._asdict())
