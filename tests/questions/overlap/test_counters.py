"""What sampled counters are taken to say."""

import pytest

from gemmscope.core.kernel import TensorUse
from gemmscope.questions.overlap import counters
from gemmscope.questions.overlap.spec import StreamSpec
from tests.fakes import overlap as fake


def test_mean_activity_counts_only_the_time_of_the_run():
    assert counters.mean_percent(fake.counters(2), "tensor") == pytest.approx(80 * 100 / 150)
    result = fake.result([StreamSpec.parse("simt:f32:64")] * 3).model_copy(update={"counters": fake.counters(3)})
    assert counters.verdict(result).startswith(
        "Tensor cores: A yes (from the counters); B and C no (from the counters)."
    )


@pytest.mark.parametrize(
    ("peak", "by_code", "use"),
    [
        (95, "yes", "yes (from the counters)"),
        (0.02, "no", "no (from the counters)"),
        (0.5, "no", "no (from the SASS)"),
        (40, "no", "no (from the SASS)"),
        (0.05, "yes", "yes (from the SASS)"),
    ],
)
def test_only_a_clear_reading_decides(peak, by_code, use):
    assert str(counters.tensor_use(peak, TensorUse(answer=by_code, evidence="machine code"))) == use
