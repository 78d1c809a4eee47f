"""On each described GPU, what a page opens on and each of its presets plans, compiles and fits, or is not offered."""

import functools
import os
from concurrent.futures import ThreadPoolExecutor

import pytest
from pydantic import BaseModel

from dashboard import gpus, measuring, streams
from gemmscope import catalog
from gemmscope.core import occupancy
from gemmscope.core.gemm import Gemm
from gemmscope.core.kernel import KernelInfo
from gemmscope.core.registry import why_unavailable
from gemmscope.library.plan import plan
from gemmscope.questions.arrange.spec import ArrangeSpec
from gemmscope.questions.pipes.instructions import INSTRUCTIONS
from gemmscope.questions.pipes.spec import PipesSpec
from gemmscope.questions.urgent.spec import UrgentSpec
from gemmscope.runner.gpu_queue import GpuQueue
from gemmscope.runner.worker import Worker
from tests.dashboard.driving import button, start_page
from tests.fakes import made_up
from tests.fakes.cards import CARDS

VIEWS = [
    ("overlap", {}),
    ("overlap", {"view": "best"}),
    ("throughput", {}),
    ("throughput", {"view": "Own shapes"}),
    ("modes", {}),
    ("experts", {}),
    ("urgent", {}),
    *(("pipes", {"part": part}) for part in ("rates", "mix", "pairs")),
    ("shuffle", {}),
]
# Opening the pages is most of the work, and both tests share it.
pytestmark = pytest.mark.xdist_group("other GPUs")
every_gpu = pytest.mark.parametrize("card", CARDS.values(), ids=CARDS)


@functools.cache
def requests_on(card):
    """What each view asks for by default, and then each preset of Overlap. Nothing is measured."""
    asked = []
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(gpus, "open_gpus", lambda: [GpuQueue(0, card, Worker())])
        patch.setattr(measuring, "follow", lambda screen, experiment, queue, request, draw: asked.append(request))
        gpus.forget()
        pages = [start_page(module, **query) for module, query in VIEWS]
        for name in streams.presets(card):
            button(pages[0], name).click().run()
    assert not any(page.exception or page.error for page in pages)
    assert len(asked) >= len(VIEWS) + len(streams.presets(card)) - 1
    return asked


def gemms_in(part):
    if isinstance(part, Gemm):
        return [part]
    inner = dict(part).values() if isinstance(part, BaseModel) else part if isinstance(part, tuple | list) else ()
    return [gemm for member in inner for gemm in gemms_in(member)]


def first_points(spec, card):
    return catalog.question_for(spec).experiment.points(made_up.run(spec, [], conditions=made_up.conditions(card=card)))


def own_variants(gemms, card):
    return [plan(gemm, card.sm_count, card.capability).variant for gemm in gemms if gemm.kernel != "cublas"]


def block_of(variant, card):
    launch = {"block": (variant.threads, 1, 1), "registers": variant.tiling.registers}
    return occupancy.Block.of(KernelInfo(name="", grid=(1, 1, 1), shared_bytes=variant.shared_bytes, **launch), card)


@every_gpu
def test_defaults_and_presets_plan_and_fit(card):
    for request in requests_on(card):
        spec = request.spec
        if isinstance(spec, PipesSpec):
            assert not any(INSTRUCTIONS[kind].why_unavailable(card.capability) for kind in spec.kinds)
        # These two repeat their GEMMs hundreds of times, and wait for Run.
        assert request.seconds <= (60 if isinstance(spec, ArrangeSpec | UrgentSpec) else 10), spec.arguments()
        for point in first_points(spec, card):
            gemms = gemms_in(point)
            assert not any(why_unavailable(gemm.kernel, gemm.dtype, card.capability) for gemm in gemms)
            assert sum(sum(gemm.operand_bytes) for gemm in gemms) < card.memory_bytes / 2
            assert not any(occupancy.lacking([block_of(variant, card)], card) for variant in own_variants(gemms, card))
        slim = own_variants([gemm for gemm in gemms_in(spec) if gemm.slim], card)
        assert not occupancy.lacking([block_of(variant, card) for variant in slim], card)


@pytest.mark.toolkit
@every_gpu
@pytest.mark.slow
def test_defaults_and_presets_compile(card):
    from cuda.bindings import nvrtc

    from gemmscope.gpu.compiler import architecture, compile_source

    if 10 * card.capability[0] + card.capability[1] not in nvrtc.nvrtcGetSupportedArchs()[1]:
        pytest.skip("CUDA 13 has dropped this GPU")

    def compiles(variant):
        return variant.entry.encode() in compile_source(
            variant.source, variant.defines(), architecture(card.capability)
        )

    gemms = gemms_in([first_points(request.spec, card) for request in requests_on(card)])
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        assert all(pool.map(compiles, set(own_variants(gemms, card))))
