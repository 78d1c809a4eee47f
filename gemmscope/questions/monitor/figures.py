"""A watched stretch as a summary, a table of its samples, and numbers for a comparison."""

import functools
import math
from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd

from gemmscope.core.activity import Sample, throttles
from gemmscope.core.drift import Drift
from gemmscope.core.wording import percent, run_title
from gemmscope.present.exported import Metric
from gemmscope.present.summary import Chart, Headline, Summary, summarise
from gemmscope.present.tables import Column, Table, readable
from gemmscope.questions.monitor import timeline
from gemmscope.questions.monitor import verdict as words
from gemmscope.questions.monitor.spec import MonitorRun
from gemmscope.questions.monitor.states import Activity, busiest_cuda_cores, means

QUESTION = "What is the GPU doing: tensor cores, CUDA cores, memory, or waiting?"
CHART = "activity"
_LEADING = ("tensor", "fp64", "fp32", "dram", "sm", "utilization")
_FURTHER = ("hmma", "imma", "fp64_tensor", "fp16", "integer", "busy")
_MEANS = [
    Column("gpu", "GPU"),
    Column("state", "Mostly"),
    *(
        Column(name, f"{header} (%)", "%.0f")
        for name, header in zip(_LEADING, ("Tensor", "FP64", "FP32", "DRAM", "SMs", "nvidia-smi"), strict=True)
    ),
    Column("clock_mhz", "Clock (MHz)", "%.0f"),
    Column("power_w", "Power (W)", "%.0f"),
    Column("fp16", "FP16 (%)", "%.0f"),
]
_COMPARED = {"tensor": "tensor cores", "sm": "SMs"}
_PARTS = 5


def title(run: MonitorRun) -> str:
    watched = f"Activity over {words.length(run.spec.duration)}" if run.spec.duration else "Activity"
    return run_title(run.conditions.card, watched)


def verdict(run: MonitorRun) -> str:
    return summary(run).verdict


def summary(run: MonitorRun, zoom: tuple[float, float] | None = None, gpu: str = "") -> Summary:
    """Of the stretch `zoom`. `gpu` is the label of the one to draw, which is otherwise the most telling."""
    run = run.between(*zoom) if zoom else run
    gpus = [Activity(watched) for watched in run.results]
    shown = next((found for found in gpus if found.watched.label == gpu), None) or words.most_telling(gpus)
    said, cautions = words.of_box(gpus, shown), _gaps(gpus)
    return summarise(
        run,
        question=QUESTION,
        title=title(run),
        verdict=said,
        headlines=_headlines(shown),
        main=[Chart(CHART, "Timeline", functools.partial(timeline.draw, run, gpus, shown, said, cautions))],
        table=functools.partial(_means, gpus),
        findings=[f"{words.processes(watched)}." for watched in run.results if watched.processes],
        cautions=cautions,
    )


def table(run: MonitorRun) -> pd.DataFrame:
    every = rows((watched.gpu, watched.mig_instance, sample) for watched in run.results for sample in watched.samples)
    return every.sort_values("time_s", kind="stable", ignore_index=True)


def rows(samples: Iterable[tuple[int, int | None, Sample]]) -> pd.DataFrame:
    """For samples with their GPU and MIG instance. What is not known stays empty."""
    gpus, instances, taken = zip(*samples, strict=True)
    values = dict(zip(Sample._fields, np.array(taken, dtype=float).T, strict=True))
    return pd.DataFrame(
        {
            "time_s": values["time_s"],
            "gpu": gpus,
            **{f"{name}_percent": values[name] for name in (*_LEADING, *_FURTHER)},
            "clock_mhz": values["clock_mhz"],
            "power_w": values["power_w"],
            "throttled_by": [" and ".join(throttles(sample.throttle_reasons or 0)) for sample in taken],
            "interval_s": values["seconds"],
            "mig_instance": pd.array(instances, dtype="Int64"),
        }
    )


def metrics(run: MonitorRun) -> list[Metric]:
    """Only those of which more is better."""
    found = []
    for gpu in map(Activity, run.results):
        where = gpu.watched.label if len(run.results) > 1 else "whole stretch"
        for name, series in (_COMPARED if len(gpu.counted) else {"utilization": "nvidia-smi"}).items():
            found += _metric(gpu.frame, name, Metric(series, where, "activity (%)", ()))
        # Tensor cores draw more power and so lower the clock, which is no loss. Only like work is compared by it.
        clock = Metric("SM clock", where, "MHz", (), required=False, full_name=gpu.state)
        found += _metric(gpu.working if len(gpu.counted) else gpu.frame, "clock_mhz", clock)
    return found


def _metric(samples: pd.DataFrame, name: str, metric: Metric) -> list[Metric]:
    """A median would hide a stall, so the mean stands alone. Its noise is a point, or that of a few parts' means."""
    if (known := samples.dropna(subset=name)).empty:
        return []
    mean, parts = means(known)[name], np.array_split(known[name].to_numpy(), min(_PARTS, len(known)))
    noise = max(1, float(np.std([part.mean() for part in parts])) * math.sqrt(2 / len(parts)))
    return [metric._replace(samples=[round(mean)], drift=Drift(share=max(Drift().share, noise / max(mean, 1))))]


def _headlines(gpu: Activity) -> list[Headline]:
    mean, cores, kind = gpu.overall, busiest_cuda_cores(gpu.overall), words.tensor_type(gpu.overall)
    smi = Headline("nvidia-smi", words.points(mean["utilization"]), "utilization")
    if gpu.counted.empty:
        readings = (("SM clock", mean["clock_mhz"], "MHz"), ("Power", mean["power_w"], "W"))
        return [smi, *(Headline(label, f"{value:,.0f} {unit}") for label, value, unit in readings if value >= 0)]
    return [
        Headline("Tensor cores", words.points(mean["tensor"]), f"active ({kind})" if kind else "active"),
        Headline("CUDA cores", words.points(mean[cores]), f"active ({cores.upper()})"),
        Headline("DRAM", words.points(mean["dram"]), "of peak bandwidth"),
        Headline("SMs active", words.points(mean["sm"]), f"nvidia-smi: {smi.value}"),
    ]


def _means(gpus: Sequence[Activity]) -> Table:
    names = [gpu.watched.label.removeprefix("GPU ") for gpu in gpus]
    states = [words.mostly(gpu).split(",")[0] for gpu in gpus]
    return readable(pd.DataFrame([gpu.overall for gpu in gpus]).assign(gpu=names, state=states), _MEANS)


def _gaps(gpus: Sequence[Activity]) -> list[str]:
    """A GPU without any counters says so in its verdict."""
    for gpu in gpus:
        if 0.02 < (lacking := 1 - float(gpu.counted["seconds"].sum()) / gpu.seconds) < 1:
            cause = f": {gpu.watched.missing}" if gpu.watched.missing else ""
            return [f"{gpu.watched.label} has no counters for {percent(lacking)} of the time, which is left out{cause}"]
    return []
