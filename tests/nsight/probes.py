"""Launches once the timed loop of each instruction of the Pipes page, and each route of the Shuffle page."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np

from gemmscope.analysis import bit_patterns, pipe_trials, routes
from gemmscope.gpu import compiler, loader
from gemmscope.model.instructions import INSTRUCTIONS
from gemmscope.model.probe import defines
from gemmscope.model.shuffle import ROUTE_NAMES, ShuffleSpec
from gemmscope.work import loops

card, spec = loader.capability(), ShuffleSpec()
plans = [routes.plan(route, spec) for route in ROUTE_NAMES if not routes.why_unavailable(route, spec, card)]
kinds = [kind for kind, instruction in INSTRUCTIONS.items() if not instruction.why_unavailable(card)]
probes = [(pipe_trials.SOURCE, pipe_trials.alone(kind, 1, 1)[0]) for kind in kinds]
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
    loops.permute(plan, bit_patterns.ordinary_tile()[np.newaxis])
