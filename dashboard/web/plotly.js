// Stands before each script that draws a figure.
function loadPlotly() {
  return (window.gemmscopePlotly ??= new Promise((resolve) => {
    const script = Object.assign(document.createElement("script"), { src: "PLOTLY_URL" });
    script.onload = () => resolve(window.Plotly);
    document.head.append(script);
  }));
}

// A legend takes more rows in a narrow chart, and the chart then grows so that its plot keeps the height that it needs.
async function drawWithRoom(Plotly, element, data, layout, config) {
  await Plotly.react(element, data, layout, config);
  const lacking = Math.ceil(layout.meta.least - element._fullLayout._size.h);
  if (lacking > 0) await Plotly.relayout(element, { height: layout.height + lacking });
  return element.layout.height;
}

