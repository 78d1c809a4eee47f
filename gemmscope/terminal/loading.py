"""The flag that names the user's file."""

from pathlib import Path
from typing import Annotated

import typer


def _use(file: Path | None) -> Path | None:
    """As the flag is read, since the notation can be parsed only once the file is known."""
    if file:
        from gemmscope.core import user_file

        user_file.use(file)
    return file


Load = Annotated[
    Path | None,
    typer.Option(
        "--load",
        callback=_use,
        help="A Python file with your own kernels and workloads, marked with @gemmscope.kernel or @gemmscope.workload.",
    ),
]
