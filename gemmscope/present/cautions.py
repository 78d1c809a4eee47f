"""The conditions of a run in words, and the warnings that they call for."""

import re
from datetime import UTC

from gemmscope.core.conditions import Method
from gemmscope.core.peaks import needs_tcgen05
from gemmscope.core.run import Run
from gemmscope.core.wording import capitalised, counted, listed, shortened

_OUR_TENSOR_KERNEL = re.compile(r" (w?mma|hybrid):(?!f64)")
UNFINISHED = "Unfinished: only the points measured so far are shown"


def provenance(run: Run) -> str:
    conditions = run.conditions
    versions = [f"{name} {number}" for name, number in conditions.versions.items() if name in ("cuBLAS", "gemmscope")]
    # A GPU that is only described has 1 where its count is not known.
    name, sms = conditions.card.name, conditions.card.sm_count
    card = f"{name} ({sms} SMs)" if sms > 1 else name
    when = f"measured {run.created.astimezone(UTC):%Y-%m-%d %H:%M} UTC"
    return " · ".join([card, f"driver {conditions.driver}", *versions, when])


def one_line(run: Run, method: Method | None = None) -> str:
    """How and where it was measured."""
    return " · ".join([capitalised(str(method)), provenance(run)] if method else [provenance(run)])


def refusals(run: Run) -> list[str]:
    """For a question whose verdict might be another with the points that were refused."""
    refused = [failure for failure in run.failures if failure.refused]
    count = counted(len(refused), "point")
    return [
        f"{count} refused and left out, such as {first.subject:.60}: {shortened(first.message, 160)}"
        for first in refused[:1]
    ]


def warnings(run: Run) -> list[str]:
    return cautions(run) if run.complete else [*cautions(run), UNFINISHED]


def cautions(run: Run) -> list[str]:
    """What may have changed the numbers of any run."""
    found = [
        f"{name}={value} is set and changes what cuBLAS runs" for name, value in run.conditions.environment.items()
    ]
    if needs_tcgen05(run.conditions.card) and (behind := dict.fromkeys(_OUR_TENSOR_KERNEL.findall(run.command))):
        found.append(
            f"This GPU's tensor cores need tcgen05 for their peak, so expect {listed(behind)} to be far behind cuBLAS"
        )
    throttled = [reading.throttles for reading in run.readings if reading.throttles]
    if throttled:
        causes = listed(sorted({cause for causes in throttled for cause in causes}))
        readings = counted(len(run.readings), "reading")
        found.append(f"The GPU was throttled by {causes} in {len(throttled)} of {readings}")
    others = max((reading.other_processes or 0 for reading in run.readings), default=0)
    if any(reading.contended for reading in run.readings):
        found.append("Another process was busy on the GPU, so times may be too long")
    elif others:
        found.append(f"{others} other {'process' if others == 1 else 'processes'} had the GPU open")
    if failed := sum(not failure.refused for failure in run.failures):
        found.append(f"{counted(failed, 'measurement')} failed")
    return found
