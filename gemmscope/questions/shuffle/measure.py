"""Each route by itself, and then each MMA route beside shfl.sync."""

from gemmscope.core.base import Frozen
from gemmscope.questions.shuffle import routing
from gemmscope.questions.shuffle.spec import MMA_ROUTES, ROUTE_NAMES, Route, Routed, Shared, ShuffleRun, ShuffleSpec


class Point(Frozen):
    spec: ShuffleSpec
    route: Route
    beside_shfl: bool = False

    def __str__(self) -> str:
        return f"{ROUTE_NAMES[self.route]} beside shfl.sync" if self.beside_shfl else ROUTE_NAMES[self.route]


def points(run: ShuffleRun) -> list[Point]:
    worked = {result.route for result in run.results}
    mixed = [route for route in MMA_ROUTES if worked.issuperset([route, "shfl"])]
    alone = [Point(spec=run.spec, route=route) for route in ROUTE_NAMES]
    return alone + [Point(spec=run.spec, route=route, beside_shfl=True) for route in mixed]


def measure(point: Point) -> list[Routed] | list[Shared]:
    if point.beside_shfl:
        return routing.measure_beside_shfl(point.route, point.spec)
    return [routing.measure(point.route, point.spec)]
