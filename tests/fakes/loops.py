"""Stands in for gemmscope.probes.loops: a made-up SM, whose scheduler issues one instruction a clock.

Each kind of instruction has one pipe and an interval. Of the shuffle's routes the f16 one is the fastest and loses
the sign of zero, and two routes never slow each other.
"""

from gemmscope.probes.spec import Clocked
from gemmscope.questions.pipes.instructions import INSTRUCTIONS
from gemmscope.questions.shuffle import routes
from tests.fakes import made_up

INTERVALS = dict.fromkeys(INSTRUCTIONS, 8) | {"ffma": 1, "hfma2": 1, "dfma": 2, "imad": 2, "dmma": 16, "wgmma": 64}
ROUTE_INTERVALS = {"f16": 4, "i8": 16, "shfl": 12, "shared": 20, "movmatrix": 8}
DEPTH = 4
_PIPES = {"dmma": "dfma", "hfma2": "ffma", "tf32-mma": "hmma"}


_came_from = {}
_real_plan = routes.plan


def plan(route, spec):
    """Stands in for routes.plan, to learn which permutation the constants stand for."""
    made = _real_plan(route, spec)
    _came_from[made.operation, made.constants.tobytes()] = made.came_from
    return made


def clocked(clocks):
    return Clocked(clocks=made_up.samples(clocks), clock_mhz=1500)


def measure(source, trials, constants=None):
    rule = _route_clocks if source == routes.SOURCE else _pipe_clocks
    return [clocked(rule([role for probe in trial for role in probe.roles])) for trial in trials]


def permute(source, operation, constants, tiles):
    arrived = tiles[:, _came_from[operation, constants.tobytes()]]
    arrived[(arrived == 0x8000) & ("f16" in operation)] = 0
    return arrived


def _pipe_clocks(roles):
    """In different warps and kernels one kind starves the other, so they run in turn."""
    terms = [(term, role) for role in roles for term in role.loop.terms]
    kinds = [term.operation.replace("_", "-") for term, _ in terms]
    counts = [role.loop.groups * term.steps * role.rounds * role.warps for term, role in terms]
    if len(terms) == 1:
        return INTERVALS[kinds[0]] * max(1, DEPTH / roles[0].warps / terms[0][0].chains)
    busy = [count * INTERVALS[kind] for kind, count in zip(kinds, counts, strict=True)]
    in_turn = len(roles) > 1 or len({_PIPES.get(kind, kind) for kind in kinds}) == 1
    return (sum(busy) if in_turn else max(*busy, sum(counts))) / counts[0]


def _route_clocks(roles):
    def interval(role):
        return next(clocks for name, clocks in ROUTE_INTERVALS.items() if name in role.loop.terms[0].operation)

    if roles[0].loop.terms[0].chains == 1:
        return 5 * interval(roles[0])
    return max(role.warps * interval(role) for role in roles) / roles[0].warps
