// Text that is clipped or overprinted, in a Plotly chart or in the summary image. It follows the page's own scripts.
function crossings(texts) {
  const cross = (a, b) => a.left < b.right - 1 && b.left < a.right - 1 && a.top < b.bottom && b.top < a.bottom;
  return texts.flatMap((a, at) => texts.slice(0, at).filter((b) => cross(a, b)).map((b) => `"${a.text}" overprints "${b.text}"`));
}

function clippings(texts, edge) {
  const outside = (box) => box.left < edge.left - 1 || box.right > edge.right + 1 || box.top < edge.top || box.bottom > edge.bottom;
  return texts.filter(outside).map(({ text }) => `"${text}" is clipped`);
}

function flawsOfPlot(plot) {
  const lines = [...plot.querySelectorAll("text")].flatMap((text) => {
    const own = [...text.querySelectorAll("tspan.line")];
    return own.length ? own : [text];
  });
  const texts = lines.filter((line) => line.textContent.trim()).map((line) => {
    // A line's box has empty space above and below its letters.
    const { left, right, top, bottom, width, height } = line.getBoundingClientRect();
    const spare = 0.14 * Math.min(width, height);
    return { text: line.textContent, left, right, top: top + spare, bottom: bottom - spare, width, line };
  }).filter(({ width }) => width);
  const edge = plot.querySelector(".main-svg").getBoundingClientRect();
  const covers = ({ line, bottom }) => line.closest(".legend") && bottom > edge.top + plot._fullLayout._size.t;
  return [...clippings(texts, edge), ...crossings(texts), ...(texts.some(covers) ? ["the legend covers the plot"] : [])];
}

async function flawsOfFigure({ data, layout }, size) {
  const plot = document.body.appendChild(document.createElement("div"));
  await drawWithRoom(Plotly, plot, data, { ...layout, ...size }, { staticPlot: true });
  const flaws = flawsOfPlot(plot);
  Plotly.purge(plot);
  plot.remove();
  return flaws;
}

async function inspectImage(summary) {
  const [flaws, texts] = [[], []];
  const [{ toImage }, pen] = [Plotly, CanvasRenderingContext2D.prototype];
  const { fillText } = pen;
  let canvas;
  Plotly.toImage = async (plot, { width, height, scale }) => {
    flaws.push(...flawsOfPlot(plot));
    return `data:image/svg+xml,<svg xmlns="http://www.w3.org/2000/svg" width="${width * scale}" height="${height * scale}"/>`;
  };
  pen.fillText = function (text, left, top, room) {
    const { width, actualBoundingBoxDescent } = this.measureText(text);
    if (width > room) flaws.push(`"${text}" is squeezed`);
    if (text) texts.push({ text, left, right: left + width, top, bottom: top + actualBoundingBoxDescent });
  };
  try {
    canvas = await paint(summary);
  } finally {
    [Plotly.toImage, pen.fillText] = [toImage, fillText];
  }
  flaws.push(...clippings(texts, { left: 0, top: 0, right: canvas.width, bottom: canvas.height }), ...crossings(texts));
  return { flaws, height: canvas.height, text: texts.map(({ text }) => text).join(" ") };
}
