"""`gemmscope trace` puts this folder on PYTHONPATH, so each Python process of the program starts a recorder."""

import importlib
import os
import sys
import types

# pathlib would add its imports to the start of every process.
_HERE = os.path.dirname(__file__)  # noqa: PTH120


def _start_recorder() -> None:
    # The program's Python may have no gemmscope, or another one, so the recorder is loaded under a name of its own.
    package = sys.modules["_gemmscope"] = types.ModuleType("_gemmscope")
    package.__path__ = [os.path.join(_HERE, "..", "..", "..")]  # noqa: PTH118
    try:
        importlib.import_module("_gemmscope.program.record.recorder").record_until_exit()
    except Exception as error:
        print(f"gemmscope: process {os.getpid()} is not traced: {error}", file=sys.stderr)


def _run_the_hidden_sitecustomize() -> None:
    sys.path[:] = [folder for folder in sys.path if folder != _HERE]
    ours = sys.modules.pop("sitecustomize")
    try:
        importlib.import_module("sitecustomize")
    except ModuleNotFoundError:
        sys.modules["sitecustomize"] = ours


_start_recorder()
_run_the_hidden_sitecustomize()
