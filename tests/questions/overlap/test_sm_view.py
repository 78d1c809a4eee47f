"""The SM view of many tiles."""

import numpy as np

from gemmscope.questions.overlap.figures import summary
from gemmscope.questions.overlap.spec import OverlapSpec, StreamSpec
from tests.fakes import made_up
from tests.fakes.overlap import result, stamps, tiles

LANES = StreamSpec.parse("mma:f16:4096"), StreamSpec.parse("simt:f32:4096")
MANY = tiles(waves=400, tile_us=1), tiles(start_us=200, waves=400, tile_us=1)
RUN = made_up.run(OverlapSpec(streams=LANES, stamps=True), [result(LANES)]).extended((stamps(*MANY),))


def traces(figure, kind):
    return [trace for trace in figure.data if trace.type == kind]


def test_a_hundred_thousand_tiles_make_a_small_picture_in_three_colours():
    assert sum(len(tiles.sm) for tiles in MANY) > 100_000
    figure = summary(RUN).figures()["sm-view"]
    assert len(figure.to_json()) < 400_000 and not traces(figure, "scatter")
    (raster,) = traces(figure, "heatmap")
    colours = [colour for _, colour in raster.colorscale[::2]]
    a, shared, b = (colours[int(raster.z[7, column] - raster.zmin)] for column in (100, 500, 900))
    assert [a, b, shared] == [bar.marker.color for bar in traces(figure, "bar")]


def test_zooming_in_reaches_single_tiles():
    figure = summary(RUN, (250.5, 253.5)).figures()["sm-view"]
    for marks in traces(figure, "scatter"):
        assert sorted(set(marks.x)) == [250, 251, 252, 253]
    assert len(traces(figure, "scatter")) == 2
    edges = traces(figure, "heatmap")[0].x
    assert np.diff(edges[(edges >= 250.5) & (edges <= 253.5)]).max() < 0.01


def test_a_zoom_left_over_from_a_longer_run_hides_nothing():
    edges = traces(summary(RUN, (5000, 6000)).figures()["sm-view"], "heatmap")[0].x
    assert (edges[0], edges[-1]) == (0, 600)
