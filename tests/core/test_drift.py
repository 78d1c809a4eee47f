"""The gate's two error rates, on real repeats and on made-up runs that drift as the H100's do between processes."""

import itertools
import zipfile
from pathlib import Path

import numpy as np
import pytest

from gemmscope.core.gemm import Gemm
from gemmscope.core.kernel import Timing
from gemmscope.questions.compare import matching
from gemmscope.questions.gemm.spec import GemmListSpec
from gemmscope.runs import store
from tests.fakes import made_up

GEMMS = [Gemm.parse(f"cublas:f16:{size}") for size in range(1, 501)]
EMPTY = made_up.run(GemmListSpec(gemms=(GEMMS[0],)), [])


def run_of(times_us, random, placements):
    """A run shifts as a whole and each point by itself, and every tenth short kernel minds where its buffers lie."""
    count = len(times_us)
    medians = times_us * (1 + random.normal(0, 0.002) + random.normal(0, 0.004, count))
    medians += random.uniform(-0.1, 0.1) + random.normal(0, 0.06, count)
    sensitive = (np.arange(count) % 10 == 1) & (times_us < 15)
    placed = random.uniform(-0.06, 0.06, (count, placements)) * sensitive[:, None]
    samples = medians[:, None] * (1 + placed + random.normal(0, 0.002, (count, 7)))
    results = (
        Timing.model_construct(gemm=gemm, samples_us=tuple(times), error=0, placements=placements)
        for gemm, times in zip(GEMMS, samples.tolist(), strict=False)
    )
    return EMPTY.model_copy(update={"results": tuple(results)})


def share_failing(points, placements, slow_down=lambda times: times, trials=30):
    random = np.random.default_rng(points)
    times = np.geomspace(3, 3000, points)
    pairs = ((run_of(times, random, placements), run_of(slow_down(times), random, placements)) for _ in range(trials))
    return np.mean([not matching.compare(a, b).passes for a, b in pairs])


@pytest.mark.parametrize(("points", "placements", "trials"), [(20, 1, 200), (20, 7, 200), (500, 7, 20)])
def test_repeats_rarely_fail(points, placements, trials):
    assert share_failing(points, placements, trials=trials) < 0.02


@pytest.mark.parametrize(("points", "trials"), [(20, 50), (500, 10)])
def test_one_point_of_50_us_that_is_5_percent_slower_fails(points, trials):
    def one_slower(times):
        return np.where(np.arange(points) == np.argmax(times >= 50), 1.05 * times, times)

    assert share_failing(points, 7, one_slower, trials) >= 0.9


def test_a_gpu_that_is_3_percent_slower_fails():
    assert share_failing(20, 7, lambda times: 1.03 * times) >= 0.9


def short_gemms(offset_us, kernels=1, times_us=(14, 15, 16, 17, 18, 20)):
    """Steady samples, from a process in which every launch takes `offset_us` longer."""
    results = (
        Timing(
            gemm=gemm,
            samples_us=made_up.samples(time + offset_us),
            error=0,
            placements=7,
            kernels=(made_up.kernel(),) * kernels,
        )
        for gemm, time in zip(GEMMS, times_us, strict=False)
    )
    return EMPTY.model_copy(update={"results": tuple(results)})


def test_a_process_whose_launches_all_take_a_little_longer_is_no_slower_gpu():
    """Separately started processes on an idle H100 were up to 0.43 µs apart, at all their short points together."""
    assert matching.compare(short_gemms(0), short_gemms(0.43)).passes
    assert not matching.compare(short_gemms(0), short_gemms(1)).passes


def test_a_gemm_of_two_kernels_may_move_further_than_one_of_one():
    assert [matching.compare(short_gemms(0, kernels), short_gemms(0.75, kernels)).passes for kernels in (1, 2)] == [
        False,
        True,
    ]
    assert not matching.compare(short_gemms(0, 2, [50] * 6), short_gemms(0, 2, [50] * 5 + [52.5])).passes


@pytest.mark.parametrize("shapes", "abc")
def test_separately_started_commands_pass_and_5_percent_at_50_us_fails(shapes):
    """Four unedited runs of each of three `gemmscope gemm` commands, on an H200."""
    with zipfile.ZipFile(Path(__file__).with_name("repeats.zip")) as archive:
        runs = [store.loads(archive.read(f"repeat-{shapes}{number}.json")) for number in range(4)]
    for a, b in itertools.permutations(runs, 2):
        assert matching.compare(a, b).passes
        *others, last = b.results
        if min(last.samples_us) > 49:
            slower = last.model_copy(update={"samples_us": tuple(1.05 * time for time in last.samples_us)})
            assert not matching.compare(a, b.model_copy(update={"results": (*others, slower)})).passes
