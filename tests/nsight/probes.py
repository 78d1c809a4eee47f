"""Launches once the timed loop of each instruction of the Pipes page, and each route of the Shuffle page."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np

from gemmscope.gpu import compiler, loader
from gemmscope.probes import loops
from gemmscope.probes.spec import defines
from gemmscope.questions.pipes import trials
from gemmscope.questions.pipes.instructions import INSTRUCTIONS
from gemmscope.questions.shuffle import bit_patterns, routes
from gemmscope.questions.shuffle.spec import ROUTE_NAMES, ShuffleSpec

card, spec = loader.capability(), ShuffleSpec()
plans = [routes.plan(route, spec) for route in ROUTE_NAMES if not routes.why_unavailable(route, spec, card)]
kinds = [kind for kind, instruction in INSTRUCTIONS.items() if not instruction.why_unavailable(card)]
probes = [(trials.SOURCE, trials.alone(kind, 1, 1)[0]) for kind in kinds]
probes += [(routes.SOURCE, plan.latency()[0]) for plan in plans]
constants = {plan.operation: plan.constants for plan in plans}

with ThreadPoolExecutor() as pool:
    list(
        pool.map(
            lambda build: compiler.compile_source(build[0], defines(build[1]), compiler.architecture(card)), probes
        )
    )

for source, probe in probes:
    loops._run([loops._Launch(loader.load_kernel(source, probe.entry, defines(probe)), probe, constants)], 1)
for plan in plans:
    loops.permute(routes.SOURCE, plan.operation, plan.constants, bit_patterns.ordinary_tile()[np.newaxis])
