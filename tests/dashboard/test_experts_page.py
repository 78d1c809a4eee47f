from tests.dashboard.driving import command, control, jobs, open_page, settle, verdict


def test_the_sliders_set_the_layer(fake_gpu):
    app = open_page("experts", groups="8", m="256")
    control(app, "skew").set_value(1.5)
    settle(control(app, "streams").set_value(2).run())
    assert command(app) == "gemmscope experts cublas:bf16:256x1536x2048:groups=8:skew=1.5 --streams 2"
    assert "rows in all, one grouped launch (gemmscope.matmul) is fastest" in verdict(app)


def test_groups_stand_on_the_other_pages_too(fake_gpu):
    app = open_page("overlap", a_kernel="cublas", a_groups="8", a_skew="1")
    assert str(jobs(app)[0].spec.streams[0]).endswith(":groups=8:skew=1")
    series = ["wgmma:f16", "simt:f32"]
    app = open_page("throughput", series=series, groups="8", skew="1", spacing="A list", sizes="256")
    assert [gemm.options for gemm in jobs(app)[0].spec.series] == [["groups=8", "skew=1"], []]
