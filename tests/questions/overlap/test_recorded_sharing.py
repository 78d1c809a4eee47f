"""The prediction, against the timestamps that real GPUs left in the recorded runs."""

import pytest

from gemmscope.measuring import residency
from gemmscope.questions.overlap import sharing
from gemmscope.questions.overlap.prediction import predictions
from gemmscope.runs import store

RUNS = store.recorded("overlap")


@pytest.mark.parametrize(
    ("name", "outcome", "least", "most"),
    [
        ("resident", "together", 0.8, 1),
        ("resident-f64-f32", "together", 0.8, 1),
        ("apart", "apart", 0, 0),
        ("split", "split", 0, 0),
    ],
)
def test_the_timestamps_agree(name, outcome, least, most):
    run = RUNS[f"overlap-sharing-{name}"]
    (prediction,) = predictions(run.results[0], run.conditions.card)
    tiles = list(sharing.timestamped_tiles(run.results[0].stamps).values())
    seen = residency.residency(tiles)
    assert prediction.outcome == outcome and prediction.agrees(*tiles, seen)
    assert least <= seen.shared_share <= most


def test_the_split_ran_on_exactly_the_sms_granted():
    result = RUNS["overlap-sharing-split"].results[0]
    assert "with none in common: exactly those granted" in sharing.timestamps_verdict(result, result.stamps)
