"""Each probe's loop holds the intended instructions in the intended numbers, so no work was compiled away."""

import itertools
import re
from collections import Counter

import loky
import pytest

from gemmscope.gpu import sass
from gemmscope.probes.spec import Loop, Probe, Role, Term, defines
from gemmscope.questions.pipes import trials as pipe_trials
from gemmscope.questions.pipes.instructions import INSTRUCTIONS
from gemmscope.questions.pipes.spec import Mixed
from gemmscope.questions.pipes.trials import CHAINS, Blend
from gemmscope.questions.shuffle import routes
from gemmscope.questions.shuffle.spec import MMA_ROUTES, ROUTE_NAMES
from gemmscope.runs import store
from tests.questions.shuffle.permutations import SPECS

pytestmark = [pytest.mark.toolkit, pytest.mark.slow]

OPCODES = {
    "ffma": "FFMA",
    "dfma": "DFMA",
    "hfma2": r"HFMA2(\.MMA)?",
    "imad": "IMAD",
    "shfl": r"SHFL\.IDX",
    "movmatrix": r"MOVM\..*",
    "hmma": r"HMMA\.16816\.F32",
    "hmma_k8": r"HMMA\.1688\.F32",
    "hmma_f16": r"HMMA\.16816\.F16",
    "hmma_f16_k8": r"HMMA\.1688\.F16",
    "tf32_mma": r"HMMA\.1688\.F32\.TF32",
    "imma": r"IMMA\.16832\.U8\.U8",
    "dmma": r"DMMA(\.884|\.8x8x4)?",
    "dmma_k8": r"DMMA\.16x8x8",
    "wgmma": r"HGMMA\.64x128x16\.F32",
}
# Stalls, and what wgmma needs: its fence, its wait, and descriptors in uniform registers.
IDLE = {"NOP", "WARPGROUP", "UMOV", "UIADD3"}
PLANS = {
    (spec, route): routes.plan(route, spec)
    for spec in SPECS
    for route in ROUTE_NAMES
    if not routes.why_unavailable(route, spec, (9, 0))
}
OTHER_GPUS = [(7, 5), (8, 0), (8, 6), (8, 9), (10, 0), (12, 0)]


def pipe_step(operation):
    return {OPCODES[operation]: 1}


def route_step(operation):
    """What the page says that a tile costs."""
    [cost] = {plan.instructions for plan in PLANS.values() if plan.operation == operation}
    return {rf"{name}(\..*)?": int(count) for count, name in map(str.split, cost.split(" + "))}


def holds(code, loop, step, capability=(9, 0)):
    wanted = Counter()
    for term in loop.terms:
        wanted.update({opcode: count * term.steps * loop.groups for opcode, count in step(term.operation).items()})
    found = Counter(
        next((opcode for opcode in wanted if re.fullmatch(opcode, instruction.opcode)), "other")
        for instruction in code
        if instruction.mnemonic not in IDLE
    )
    # The counter and the branch. For other GPUs the compiler may add a vote or some moves, and unroll further.
    overhead, unrollings = (3, [1]) if capability == (9, 0) else (8, [1, 2, 4])
    multiples = [{opcode: times * count for opcode, count in wanted.items()} for times in unrollings]
    return found.pop("other", 0) <= overhead and found in multiples


def flaws(source, probes, capability, step):
    from gemmscope.gpu.compiler import architecture, compile_source
    from gemmscope.gpu.disassembler import disassemble

    listing = disassemble(compile_source(source, defines(*probes), architecture(capability)))
    loops = {part.split()[0]: sass.loops(sass.instructions(part)) for part in listing.split("Function : ")[1:]}
    return [
        (capability, probe.entry, [dict(Counter(line.opcode for line in code)) for code in loops[probe.entry]])
        for probe in probes
        if not all(any(holds(code, role.loop, step, capability) for code in loops[probe.entry]) for role in probe.roles)
    ]


@pytest.fixture(scope="module")
def check():
    """Compiles in two processes, since NVRTC takes a tenth of a second for a probe and threads do not help."""

    def all_flaws(source, trials, step, capability=(9, 0)):
        probes = list({probe.declaration: probe for trial in trials for probe in trial}.values())
        assert probes
        batches = [probes[start : start + 24] for start in range(0, len(probes), 24)]
        jobs = [pool.submit(flaws, source, batch, capability, step) for batch in batches]
        return [flaw for job in jobs for flaw in job.result()]

    with loky.ProcessPoolExecutor(2) as pool:
        yield all_flaws


def test_every_instruction_alone(check):
    trials = [pipe_trials.alone(kind, chains, 1) for kind in INSTRUCTIONS for chains in CHAINS]
    assert check(pipe_trials.SOURCE, trials, pipe_step) == []


def test_every_mix_of_the_recorded_runs(check):
    from gemmscope.doctor import cuda_checks as probes

    if not probes.nvrtc().startswith("13"):
        pytest.skip("the recorded runs were compiled by CUDA 13")
    results = (mix for run in store.recorded("pipes").values() for mix in run.results if isinstance(mix, Mixed))
    trials = [pipe_trials.together(Blend(mix.kinds, mix.counts, mix.placement)) for mix in results]
    assert check(pipe_trials.SOURCE, trials, pipe_step) == []


def test_every_route_alone_and_beside_shfl(check):
    trials = [trial for plan in PLANS.values() for trial in (plan.latency(), plan.rate())]
    trials += [
        PLANS[spec, route].beside(PLANS[spec, "shfl"], 1) for spec, route in itertools.product(SPECS, MMA_ROUTES)
    ]
    assert check(routes.SOURCE, trials, route_step) == []


def short(operation):
    return (Probe((Role(Loop(8, (Term(operation, 4),)), 1),)),)


def claimed(capability):
    kinds = [kind for kind, instruction in INSTRUCTIONS.items() if not instruction.why_unavailable(capability)]
    plans = [plan for (spec, route), plan in PLANS.items() if not routes.why_unavailable(route, spec, capability)]
    return [short(kind.replace("-", "_")) for kind in kinds], [short(plan.operation) for plan in plans]


@pytest.mark.parametrize("capability", OTHER_GPUS, ids=str)
def test_other_gpus_get_the_instructions_that_are_claimed_for_them(check, capability):
    instructions, shuffles = claimed(capability)
    assert check(pipe_trials.SOURCE, instructions, pipe_step, capability) == []
    assert check(routes.SOURCE, shuffles, route_step, capability) == []


def test_volta_compiles_although_it_cannot_be_disassembled():
    from gemmscope.doctor import cuda_checks as probes
    from gemmscope.gpu.compiler import compile_source

    if not probes.nvrtc().startswith("12"):
        pytest.skip("only CUDA 12 compiles for Volta")
    for source, trials in zip((pipe_trials.SOURCE, routes.SOURCE), claimed((7, 0)), strict=True):
        assert compile_source(source, defines(*{probe for [probe] in trials}), "sm_70").startswith(b"\x7fELF")


def test_a_loop_with_too_little_or_too_much_is_noticed():
    loop = Loop(2, (Term("hmma", 1), Term("ffma", 1, 2)))
    right = ["HMMA.16816.F32", "FFMA", "FFMA"] * 2 + ["IADD3", "ISETP", "BRA"]
    listings = (right, right[1:], [*right, "FFMA"], [*right, "MOV"])
    codes = [[sass.Instruction(0, "", opcode, "") for opcode in opcodes] for opcodes in listings]
    assert [holds(code, loop, pipe_step) for code in codes] == [True, False, False, False]
