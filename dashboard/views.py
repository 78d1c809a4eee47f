"""How each question's runs can be looked at. A run has its view on every page, wherever it comes from."""

from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple, get_args

import streamlit as st

from dashboard import advice, answer, widgets
from dashboard.tabs import Tab
from dashboard.text import plain
from gemmscope.core.kernel import TensorUse
from gemmscope.core.run import Run
from gemmscope.gpu.names import short_name
from gemmscope.gpu.tensor_sass import explained
from gemmscope.program.account import table as account_table
from gemmscope.program.account.ledger import Account
from gemmscope.program.advise import figures as advise
from gemmscope.program.advise import waterfall
from gemmscope.program.advise.spec import AdviseRun
from gemmscope.program.trace import figures as trace
from gemmscope.program.trace.gemm_table import order_note
from gemmscope.program.trace.spec import TraceRun
from gemmscope.questions.arrange.spec import ArrangeRun
from gemmscope.questions.arrange.verdict import winner
from gemmscope.questions.modes.figures import setting_name
from gemmscope.questions.modes.spec import ModesRun
from gemmscope.questions.pipes.spec import MOST_FMAS, PipesRun
from gemmscope.questions.shuffle.spec import WARPS, ShuffleRun
from gemmscope.questions.sweep import figures as sweep
from gemmscope.questions.sweep.spec import SweepRun

Options = dict[str, Any]


class View(NamedTuple):
    options: Callable[[Any, str], Options] = lambda run, tab: {}
    """Draws the controls of the open tab, and returns the arguments for the question's summary."""
    tabs: Callable[[Any], Sequence[Tab]] = lambda run: ()
    zoomable: Collection[str] = ()
    """The charts that are drawn again in more detail when zoomed. The summary then takes `zoom`."""
    zoomed: Callable[[Any, tuple[float, float]], Run] = lambda run, zoom: run
    """What is exported while zoomed. It is a part of the run where the verdict is then of that part."""


def of(run: Run) -> View:
    return _VIEWS.get(run.experiment, View())


def _sweep_options(run: SweepRun, tab: str) -> Options:
    if tab != "main":
        return {}
    with st.container(horizontal=True, vertical_alignment="center", horizontal_alignment="distribute", gap="xsmall"):
        view = widgets.radio("Show", "show", get_args(sweep.View), label_visibility="collapsed")
        return {"view": view, "log": widgets.toggle("Log axis", "log", sweep.wants_log(run, view))}


def _arrange_options(run: ArrangeRun, tab: str) -> Options:
    if best := winner(run):
        with st.container(key="winner", horizontal=True, vertical_alignment="center", gap="xsmall"):
            st.caption("To repeat the best:", width="content")
            st.code(best.command, language=None, wrap_lines=True)
    return {}


def _pipes_options(run: PipesRun, tab: str) -> Options:
    if run.spec.part != "mix":
        return {}
    with st.sidebar:
        return {"fmas": widgets.number("FMAs per MMA to mark", "fmas", 4, (0, MOST_FMAS), widget=st.slider)}


def _shuffle_options(run: ShuffleRun, tab: str) -> Options:
    if tab != "mix":
        return {}
    label = f"Warps that use the MMA, of {WARPS} on each scheduler"
    return {"mma_warps": widgets.number(label, "mma_warps", WARPS // 2, (0, WARPS), widget=st.slider)}


def _trace_options(run: AdviseRun | TraceRun, tab: str) -> Options:
    if tab != "timeline":
        return {}
    meaning = "Leave out a first step that mostly waits for code to load, and long gaps in which no kernel ran."
    with st.sidebar:
        return {"cut_idle": widgets.toggle("Cut the warm-up and idle gaps", "cut", True, help=meaning)}


def _trace_tabs(run: AdviseRun | TraceRun) -> list[Tab]:
    tabs = [Tab("changes", advice.label(run), lambda: advice.in_full(run), listing=lambda: advice.pictured(run))]
    if account := advice.of(run).account:
        repeats = account.steps.repeats
        tabs.append(Tab("operators", "Operators", lambda: _operators(account)))
        tabs += [Tab("step", "One step"), Tab("timeline", "Whole trace")] if repeats else [Tab("timeline", "Timeline")]
        tabs.append(Tab("kernels", "Time by kernel"))
    if advice.of(run).replays and (account or waterfall.has_bars(advice.of(run))):
        tabs.append(Tab("replays", "Replays"))
    traced = advise.traced(run)
    if traced and traced.results[0].gemms:
        tabs.append(Tab("kernel-table", "Kernels", lambda: answer.table(trace.kernel_table(traced))))
    if not traced or traced.results[0].gemms:
        tabs.append(Tab("table", "GEMMs by shape", lambda: _gemm_order(run)))
    return tabs


def _gemm_order(run: AdviseRun | TraceRun) -> None:
    if note := order_note(advise.traced(run), advice.of(run).called):
        st.caption(plain(" ".join(note.split())))


def _operators(account: Account) -> None:
    answer.table(account_table.by_owner(account))
    if len(account.waits):
        answer.table(account_table.waits(account))


def _sass(run: ModesRun) -> None:
    """For each setting the kernel that decides its yes or no, once for all settings that share it."""
    users: dict[tuple[str, TensorUse], list[str]] = {}
    for timing in run.results:
        main = timing.kernels[timing.main_kernel : timing.main_kernel + 1]
        deciding = [kernel for kernel in (*main, *timing.kernels) if kernel.tensor.answer == timing.tensor.answer]
        for kernel in deciding[:1]:
            users.setdefault((kernel.name, kernel.tensor), []).append(setting_name(run, timing))
    for index, ((name, use), names) in enumerate(users.items()):
        found = plain(use.instructions[0]) if use.instructions else f"tensor cores: {use}"
        with st.expander(
            f"**{plain('; '.join(names) if run.spec.ladder else ', '.join(names))}** · {found}", expanded=index == 0
        ):
            opcodes = (f"{opcode}: {explained(opcode)}" for opcode in use.instructions)
            st.text("\n".join([short_name(name, 120), *opcodes]))
            if use.excerpt:
                loop = f"the inner loop, which has {use.loop_length:,} instructions"
                st.caption(f"From {loop if use.loop_length else 'the SASS'}:")
                st.code("\n".join(use.excerpt), language=None)
            elif use.evidence != "machine code":
                st.caption("Its SASS could not be read. `gemmscope doctor` says why.")


_VIEWS = {
    "overlap": View(zoomable={"sm-view"}),
    "monitor": View(zoomable={"activity"}, zoomed=lambda run, zoom: run.between(*zoom)),
    "sweep": View(_sweep_options),
    "arrange": View(_arrange_options),
    "modes": View(tabs=lambda run: [Tab("sass", "SASS", lambda: _sass(run))]),
    "pipes": View(_pipes_options),
    "shuffle": View(_shuffle_options),
    "trace": View(_trace_options, _trace_tabs, {"step", "timeline"}),
    "advise": View(_trace_options, _trace_tabs, {"step", "timeline"}),
}
