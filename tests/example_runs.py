"""Runs to save, export and compare."""

import zipfile
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from gemmscope.core.gemm import Gemm
from gemmscope.core.paths import RECORDED_DIR
from gemmscope.program.shapes.spec import FileSource, Shape, ShapeResult, ShapesSpec
from gemmscope.questions.sweep.spec import SweepSpec
from gemmscope.runs import store
from tests.fakes import made_up


def _released():
    for path in sorted(Path(__file__).with_name("released").glob("released-*.zip")):
        with zipfile.ZipFile(path) as archive:
            yield from ((f"{path.stem}/{name}", archive.read(name)) for name in archive.namelist())


RELEASED = dict(_released())
RECORDED = sorted(RECORDED_DIR.glob("*.json"))
# The smallest of each question's.
ONE_OF_EACH = {path.stem.partition("-")[0]: path for path in sorted(RECORDED, key=lambda path: -path.stat().st_size)}
# These two must be bursts, and on two streams, whichever file a new recording makes the smallest.
ONE_OF_EACH |= {"gemm": RECORDED_DIR / "gemm-hybrid.json", "overlap": RECORDED_DIR / "overlap-attention.json"}
every_recorded_run = pytest.mark.parametrize("path", RECORDED, ids=lambda path: path.stem)
every_question = pytest.mark.parametrize("path", ONE_OF_EACH.values(), ids=ONE_OF_EACH)

HOSTILE = '=1+1 </script><img src=x onerror="window.hacked=1"> [a](b) **c** ../d'


def released(name, version="0.3.0"):
    """For a test that needs particular measurements: data/runs is recorded afresh, and the archives never change."""
    return store.loads(RELEASED[f"released-{version}/{name}.json"])


def sweep(rates=(100, 200, 300), *, minute=0, spread=0.001, **changes):
    spec = SweepSpec(series=(Gemm.parse("cublas:f16:1"),), sizes=(2048, 4096, 8192, 16384)[: len(rates)])
    results = [
        made_up.timing(spec.gemms_at(size)[0], rate, spread=spread)
        for size, rate in zip(spec.sizes, rates, strict=True)
    ]
    return made_up.run(spec, results, created=datetime(2026, 1, 2, tzinfo=UTC) + timedelta(minutes=minute), **changes)


def with_hostile_names():
    own, padded = (made_up.timing(f"cublas:f16:64x{n}x64", rate, name=HOSTILE) for n, rate in ((61, 1), (64, 9)))
    # A chart keeps only the end of a long name.
    shape = Shape(gemm=own.gemm, name=f"{HOSTILE}<b>e</b>")
    spec = ShapesSpec(source=FileSource(file=HOSTILE), notes=(HOSTILE,), shapes=(shape,))
    conditions = made_up.conditions(card=made_up.card(name=HOSTILE), environment={HOSTILE: HOSTILE})
    return made_up.run(spec, [ShapeResult(timing=own, padded=(padded,))], name=HOSTILE, conditions=conditions)


def with_long_layer_names():
    parts = ("self_attention.linear_qkv", "self_attention.linear_proj", "mlp.linear_fc1", "mlp.linear_fc2")
    timings = [made_up.timing(f"cublas:bf16:8192x{1024 * (at + 1)}x4096", 600) for at in range(len(parts))]
    names = (f"model.language_model.decoder.layers.0.{part}" for part in parts)
    shapes = [Shape(gemm=timing.gemm, name=name) for timing, name in zip(timings, names, strict=True)]
    spec = ShapesSpec(source=FileSource(file="layers.csv"), shapes=shapes)
    return made_up.run(spec, [ShapeResult(timing=timing) for timing in timings])
