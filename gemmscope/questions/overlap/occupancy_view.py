"""Occupancy: what the first stream's blocks take, and whether a block of the next fits beside them."""

from collections.abc import Sequence

import plotly.graph_objects as go

from gemmscope.core import occupancy
from gemmscope.core.occupancy import Resource
from gemmscope.core.wording import counted
from gemmscope.gpu.names import short_name
from gemmscope.present.frame import finish, text
from gemmscope.present.style import GREY
from gemmscope.questions.overlap import sharing
from gemmscope.questions.overlap.prediction import Prediction, Tenant
from gemmscope.questions.overlap.spec import OverlapRun
from gemmscope.questions.overlap.stream_labels import stream_colours, workloads


def chart(run: OverlapRun, predictions: Sequence[Prediction]) -> go.Figure:
    """The first prediction is drawn; those for further streams stand in the footer."""
    result, first = run.results[0], predictions[0]
    host, guest = first.host, first.guest
    capacity = occupancy.capacity(run.conditions.card)
    taken = occupancy.use([host.block] * first.host_blocks)
    wanted = occupancy.use([host.block] * first.host_blocks + [guest.block])
    colours = stream_colours(result)
    rows = list(range(len(capacity)))

    def percent(amounts: dict[Resource, int]) -> list[float]:
        return [100 * amounts[resource] / whole for resource, whole in capacity.items()]

    figure = go.Figure()
    for tenant, count, amounts in (
        (host, first.host_blocks, taken),
        (guest, 1, {resource: wanted[resource] - taken[resource] for resource in capacity}),
    ):
        figure.add_bar(
            name=f"{counted(count, 'block')} of {text(sharing.work_name(result, tenant.index))}",
            orientation="h",
            y=rows,
            x=percent(amounts),
            width=0.6,
            marker_color=colours[tenant.index],
            hovertext=[_amount(resource, amount) for resource, amount in amounts.items()],
            hoverinfo="text",
        )
    for row, (resource, whole) in enumerate(capacity.items()):
        words = f"{_amount(resource, wanted[resource])} of {_amount(resource, whole)}"
        words = f"<b>{words}: too much</b>" if wanted[resource] > whole else words
        place = {"xref": "paper", "x": 1, "xanchor": "left", "xshift": 6, "y": row}
        figure.add_annotation(text=words, showarrow=False, font_size=12, **place)
    figure.add_shape(type="line", yref="paper", x0=100, x1=100, y0=0, y1=1, line={"color": GREY, "width": 2.5})
    labels = ["registers of<br>one scheduler" if resource == "registers" else resource for resource in capacity]
    figure.update_yaxes(tickvals=rows, ticktext=labels, range=[len(rows) - 0.5, -0.5], showgrid=False, fixedrange=True)
    figure.update_xaxes(title="Share of one SM (%)", range=[0, 1.03 * max(100, *percent(wanted))])
    figure.update_layout(barmode="stack")
    footer = [
        *map(_launch, (host, guest)),
        *_carve_outs(first),
        *(
            f"{sharing.reason(prediction, result)} {sharing.check(prediction, result)}"
            for prediction in predictions[1:]
        ),
        workloads(result),
    ]
    title = f"{sharing.reason(first, result)} {sharing.check(first, result)}"
    return finish(figure, run, title, footer, height=150, left=120, right=205)


def _amount(resource: Resource, amount: int) -> str:
    return f"{amount / 1024:,.1f} KiB".replace(".0 ", " ") if resource == "shared memory" else f"{amount:,}"


def _launch(tenant: Tenant) -> str:
    kernel = tenant.kernel
    return (
        f"{tenant.name}: {short_name(kernel.name, 48)}, {counted(tenant.grid, 'block')} of "
        f"{counted(tenant.block.warps, 'warp')}, {kernel.registers} registers a thread, "
        f"{kernel.shared_bytes:,} bytes shared"
    )


def _carve_outs(prediction: Prediction) -> list[str]:
    """Said only where the bars do not show the limit."""
    host, guest = prediction.host, prediction.guest
    if not any("carve-out" in obstacle for obstacle in prediction.obstacles):
        return []
    sizes = [_amount("shared memory", size) for size in (host.carve_out, guest.needed_carve_out)]
    return [
        f"{host.name} sets the SM to {sizes[0]} of shared memory, which must hold both blocks and the {sizes[1]} "
        f"that {guest.name} asks for. An SM changes that size only when it is empty"
    ]
