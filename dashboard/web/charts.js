// A row of charts that fills the rest of the screen. Plotly.react keeps the zoom when the data changes, which
// st.plotly_chart does not.
const FOOTER_PIXELS = 72;
const MOST_STRETCH = 1.7;
const PANEL = `<figcaption></figcaption><div class="gemmscope-plot"></div>
  <footer><span></span><button title="This chart alone, with its title and conditions">PNG</button></footer>`;

function themed(layout, element) {
  const style = getComputedStyle(element);
  const [background, color] = ["background", "text"].map((part) => style.getPropertyValue(`--st-${part}-color`).trim());
  return { ...layout, paper_bgcolor: background, plot_bgcolor: background, font: { ...layout.font, color } };
}

function heightFor(plot, natural) {
  const top = plot.getBoundingClientRect().top + (plot.closest(".stMain")?.scrollTop ?? 0);
  const room = innerHeight - top - FOOTER_PIXELS;
  const tallest = natural * MOST_STRETCH - plot.previousElementSibling.offsetHeight;
  // On a screen that cannot hold the chart anyway, squeezing gains nothing.
  return Math.round(room < natural * 0.6 ? natural : Math.min(room, tallest));
}

function reportZoom(plot, change) {
  const zoomed = "xaxis.range[0]" in change;
  if (!plot.reportsZoom || !(zoomed || "xaxis.autorange" in change || "xaxis.range" in change)) return;
  const revision = (plot.reported = plot.layout.uirevision);
  plot.report("zoom", zoomed ? { revision, range: [...plot.layout.xaxis.range] } : null);
}

async function draw(Plotly, panel, chart, data, report) {
  const plot = panel.querySelector(".gemmscope-plot");
  const [figure, bare] = [JSON.parse(chart.figure), JSON.parse(chart.bare)];
  const height = heightFor(plot, bare.height);
  const width = plot.clientWidth;
  const drawn = [chart.figure, data.revision, width, height, themed({}, plot).paper_bgcolor].join();
  if (!width || plot.drawn === drawn) return;
  if (plot.reported && plot.reported !== data.revision) report("zoom", (plot.reported = null));
  const isNew = !plot.drawn;
  Object.assign(plot, { drawn, report, reportsZoom: chart.reportZoom });
  plot.style.height ||= `${height}px`;
  const layout = { ...themed(bare, plot), width, height, uirevision: data.revision };
  const config = { displayModeBar: false, doubleClick: "reset", showTips: false };
  const drawing = drawWithRoom(Plotly, plot, figure.data, layout, config);
  if (isNew) plot.on("plotly_relayout", (change) => reportZoom(plot, change));
  plot.style.height = `${await drawing}px`;
}

async function savePng(chart, width) {
  const figure = JSON.parse(chart.figure);
  (await loadPlotly()).downloadImage(figure, { format: "png", filename: chart.file, width, height: figure.layout.height, scale: 2 });
}

async function whileBusy(row, work) {
  Object.assign(row, { drawings: (row.drawings ?? 0) + 1, ariaBusy: true });
  try {
    await work();
  } finally {
    row.ariaBusy = --row.drawings > 0;
  }
}

function update({ data, parentElement, setStateValue }) {
  const row = parentElement.querySelector("[data-root]");
  row.className = "gemmscope-charts";
  while (row.children.length > data.charts.length) {
    window.Plotly?.purge(row.lastChild.querySelector(".gemmscope-plot"));
    row.lastChild.remove();
  }
  while (row.children.length < data.charts.length) {
    row.append(Object.assign(document.createElement("figure"), { innerHTML: PANEL }));
  }
  data.charts.forEach((chart, index) => {
    const panel = row.children[index];
    panel.querySelector("figcaption").textContent = chart.title;
    const notes = Object.assign(panel.querySelector("span"), { textContent: chart.notes, title: "Click to read all" });
    notes.onclick = () => notes.classList.toggle("whole");
    panel.querySelector("button").onclick = () => savePng(chart, data.width);
  });
  row.redraw = async () => {
    const Plotly = await loadPlotly();
    if (row.data !== data) return;
    await Promise.all(data.charts.map((chart, index) => draw(Plotly, row.children[index], chart, data, setStateValue)));
  };
  row.data = data;
  whileBusy(row, row.redraw);
  if (!row.resizer) {
    row.resizer = new ResizeObserver(() => whileBusy(row, () => new Promise(requestAnimationFrame).then(() => row.redraw())));
    row.resizer.observe(row);
  }
}
