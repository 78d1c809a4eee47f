"""Lets the ranks of a distributed program decide together.

They talk through the process group's store, so that no collective of ours gets between the program's own.
"""

from __future__ import annotations

import itertools
import json
from datetime import timedelta
from typing import Any

from torch import distributed

_rounds = itertools.count()


def count() -> int:
    return distributed.get_world_size() if distributed.is_available() and distributed.is_initialized() else 1


def gather(value: Any, seconds: float) -> list[Any]:
    """Every rank's value, after a trip through JSON."""
    if count() == 1:
        return [json.loads(json.dumps(value))]
    store, number = distributed.distributed_c10d._get_default_store(), next(_rounds)
    keys = [f"gemmscope/{number}/{rank}" for rank in range(count())]
    store.set(keys[distributed.get_rank()], json.dumps(value))
    store.wait(keys, timedelta(seconds=seconds))
    return [json.loads(store.get(key)) for key in keys]
