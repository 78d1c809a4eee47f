"""`gemmscope advise` puts this folder on PYTHONPATH, so that each Python process of the program loads the agent."""

import importlib
import importlib.util
import os
import sys

# pathlib would add its imports to the start of every process.
_HERE = os.path.dirname(__file__)  # noqa: PTH120


def _load_agent() -> None:
    # The program's Python may have no gemmscope, or another one, so the agent gets a name of its own.
    path = f"{os.path.dirname(_HERE)}/agent/__init__.py"  # noqa: PTH120
    spec = importlib.util.spec_from_file_location("_gemmscope_agent", path)
    assert spec and spec.loader
    agent = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(agent)
    agent.wait_for_pytorch()


def _run_the_hidden_sitecustomize() -> None:
    sys.path[:] = [folder for folder in sys.path if folder != _HERE]
    ours = sys.modules.pop("sitecustomize")
    try:
        importlib.import_module("sitecustomize")
    except ModuleNotFoundError:
        sys.modules["sitecustomize"] = ours


if sys.version_info >= (3, 9):  # noqa: UP036
    _load_agent()
_run_the_hidden_sitecustomize()
