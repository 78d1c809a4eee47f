// The summary image: one answer on 1600 × 900 pixels, legible at half that size. It grows taller where a chart needs that.
const [WIDTH, HEIGHT, MARGIN, TOP, GAP] = [1600, 900, 44, 26, 16];
const [INK, FAINT, WARNING, TILE] = ["#1F2430", "#565D6B", "#B04A00", "#F1F3F6"];
const [SANS, MONO] = ["Arial, Helvetica, 'Liberation Sans', sans-serif", "Menlo, Consolas, 'DejaVu Sans Mono', monospace"];
const [TALLEST_TILE, TILE_COLUMN] = [150, 310];
const OFF_SCREEN = "position: fixed; top: 0; left: -4000px";
// Beyond this height a chart needs the picture's, so the headline figures stand beside it.
const TALL_CHART = 330;
const [SMALLEST_SCALE, LARGEST_SCALE] = [1.1, 1.6];
const NOTE_LINES = 3;
// A figure stays on one line with its unit and its noise.
const BREAK = /(?<!±) (?!±|(?:TFLOP\/s|TOP\/s|GB\/s|[µm]?s)\b)/;

function halves(word) {
  return [word.slice(0, word.length / 2), word.slice(word.length / 2)];
}

function wrapped(pen, text, width) {
  const lines = [""];
  // A word that is wider than a line, such as a path, breaks anywhere.
  const pieces = (word) => (pen.measureText(word).width > width && word.length > 1 ? halves(word).flatMap(pieces) : [word]);
  for (const word of text.split(BREAK).flatMap(pieces)) {
    const longer = `${lines.at(-1)} ${word}`.trim();
    if (pen.measureText(longer).width <= width || !lines.at(-1)) lines[lines.length - 1] = longer;
    else lines.push(word);
  }
  return lines;
}

// Text that shrinks to `least` pixels to fit in `most` lines, and then takes more lines: none of it is cut.
function block(pen, text, width, { size, least = size, most = 1, weight = 400, family = SANS, color = INK }) {
  let font, lines;
  do {
    pen.font = font = `${weight} ${size}px ${family}`;
    lines = wrapped(pen, text, width);
  } while (lines.length > most && size > least && size--);
  const step = Math.round(size * 1.25);
  const height = text ? step * lines.length : 0;
  function draw(x, y) {
    Object.assign(pen, { font, fillStyle: color, textBaseline: "top" });
    lines.forEach((line, index) => pen.fillText(line, x, y + index * step, width));
    return y + height;
  }
  return { height, draw, fits: lines.length <= most };
}

function heightOf(blocks, gap = 0) {
  return blocks.reduce((sum, part) => sum + part.height + gap, 0);
}

function stacked(blocks) {
  return { height: heightOf(blocks), draw: (x, y) => blocks.reduce((next, part) => part.draw(x, next), y) };
}

// Tables and code keep their spaces. A line that is too long even at the smallest size goes on in the next.
function listingBlock(pen, text, width) {
  const [given, largest, smallest] = [text.split("\n"), 20, 16];
  pen.font = `${largest}px ${MONO}`;
  const letter = pen.measureText("0").width / largest;
  const size = Math.max(smallest, Math.min(largest, Math.floor(width / letter / Math.max(...given.map((line) => line.length)))));
  const lines = given.flatMap((line) => line.match(new RegExp(`.{1,${Math.floor(width / letter / size) - 1}}`, "gu")) ?? [""]);
  const step = Math.round(size * 1.25);
  function draw(x, y) {
    Object.assign(pen, { font: `${size}px ${MONO}`, fillStyle: INK, textBaseline: "top" });
    lines.forEach((line, index) => pen.fillText(line, x, y + index * step, width));
  }
  return { height: step * lines.length, draw };
}

// Each chart's notes come in order of importance. As many as fit are kept, and none is cut.
function notesBlock(pen, charts, width) {
  const ranked = charts.flatMap(({ sentences }) => sentences.map((note, rank) => ({ note, rank })));
  const leading = [...new Set(ranked.toSorted((a, b) => a.rank - b.rank).map(({ note }) => note))];
  for (; ; leading.pop()) {
    const kept = new Set(ranked.map(({ note }) => note).filter((note) => leading.includes(note)));
    const text = [...kept].map((note) => `${note}.`).join(" ");
    const notes = block(pen, text, width, { size: 19, least: 17, most: NOTE_LINES, color: FAINT });
    if (notes.fits || leading.length === 1) return notes;
  }
}

// The tiles stand in a row, or in a column beside a tall chart.
function headlinesBlock(pen, headlines, width, beside) {
  const count = headlines.length;
  const tileWidth = beside ? TILE_COLUMN : (width - GAP * (count - 1)) / count;
  const room = tileWidth - 2 * GAP;
  const tiles = headlines.map(({ label, value, note }) => [
    block(pen, label, room, { size: 21, least: 18, color: FAINT }),
    block(pen, value, room, { size: 38, least: 26, weight: 700 }),
    block(pen, note, room, { size: 20, least: 17, color: FAINT }),
  ]);
  const tileHeight = Math.max(0, ...tiles.map((parts) => heightOf(parts) + 12));
  function draw(left, top, columnHeight) {
    const height = beside ? Math.min(TALLEST_TILE, (columnHeight + GAP) / count - GAP) : tileHeight;
    tiles.forEach((parts, index) => {
      const [x, y] = beside ? [left, top + index * (height + GAP)] : [left + index * (tileWidth + GAP), top];
      pen.fillStyle = TILE;
      pen.beginPath();
      pen.roundRect(x, y, tileWidth, height, 10);
      pen.fill();
      parts.reduce((next, part) => part.draw(x + GAP, next), y + (height - heightOf(parts) + 6) / 2);
    });
  }
  return { height: beside ? count * (tileHeight + GAP) - GAP : count && tileHeight + GAP, draw };
}

// As large as the room allows. The block is taller than that where the chart's labels would be too small or overprint.
async function chartBlock(pen, { title, figure, bare }, width, room) {
  const Plotly = await loadPlotly();
  const heading = block(pen, title, width - GAP, { size: 21, least: 19, most: 2, weight: 700 });
  const [{ data }, { meta, margin }] = [figure, bare].map((part) => JSON.parse(part));
  const free = room - heading.height;
  const plot = document.body.appendChild(Object.assign(document.createElement("div"), { style: OFF_SCREEN }));
  let needed = meta.least + margin.t + margin.b;
  let scale, size;
  // A second pass knows how many rows the legend takes.
  for (let pass = 0; pass < 3 && (!size || (needed > size.height && scale > SMALLEST_SCALE)); pass++) {
    scale = Math.max(SMALLEST_SCALE, Math.min(LARGEST_SCALE, free / (needed + 1)));
    size = { width: Math.floor(width / scale), height: Math.max(needed, Math.floor(free / scale)) };
    needed = await drawWithRoom(Plotly, plot, data, { ...JSON.parse(bare), ...size }, { staticPlot: true });
  }
  const picture = new Image();
  picture.src = await Plotly.toImage(plot, { format: "png", scale, width: size.width, height: needed });
  Plotly.purge(plot);
  plot.remove();
  await picture.decode();
  return { height: heading.height + picture.height, draw: (x, y) => pen.drawImage(picture, x, heading.draw(x + GAP, y)) };
}

async function paint(summary) {
  const canvas = document.createElement("canvas");
  const pen = canvas.getContext("2d");
  const width = WIDTH - 2 * MARGIN;
  const question = block(pen, summary.question, width - 170, { size: 25, least: 20, color: FAINT });
  const verdict = block(pen, summary.verdict, width, { size: 32, least: 24, most: 3, weight: 700 });
  const warningStyle = { size: 21, least: 18, weight: 700, color: WARNING };
  const warnings = stacked(summary.warnings.split("\n").map((line) => block(pen, line, width, warningStyle)));
  const header = [question, verdict, warnings].filter((part) => part.height);
  const footer = [
    notesBlock(pen, summary.charts, width),
    ...summary.conditions.split("\n").map((line) => block(pen, line, width, { size: 20, least: 16, color: FAINT })),
    block(pen, summary.command, width, { size: 20, least: 16, most: 2, family: MONO }),
  ].filter((part) => part.height);
  const beside = summary.charts.length === 1 && summary.headlines.length > 0 && JSON.parse(summary.charts[0].bare).height > TALL_CHART;
  const headlines = headlinesBlock(pen, summary.headlines, width, beside);
  const headlinesTop = TOP + heightOf(header, 10);
  const [left, top] = beside ? [MARGIN + TILE_COLUMN + GAP, headlinesTop] : [MARGIN, headlinesTop + headlines.height];
  const below = heightOf(footer, 5) + 28;
  const room = Math.max(HEIGHT - top - below, beside ? headlines.height : 0);
  const widths = (summary.charts.length === 2 ? [0.6, 0.4] : [1]).map((share) => Math.floor(share * (WIDTH - MARGIN - left)));
  const charts = summary.listing ? [listingBlock(pen, summary.listing, width)] : [];
  for (const [index, chart] of summary.charts.entries()) charts.push(await chartBlock(pen, chart, widths[index], room));
  const tallest = Math.max(room, ...charts.map((chart) => chart.height));

  Object.assign(canvas, { width: WIDTH, height: top + tallest + below });
  pen.fillStyle = "#FFFFFF";
  pen.fillRect(0, 0, WIDTH, canvas.height);
  block(pen, "gemmscope", 150, { size: 25, weight: 700, color: "#0072B2" }).draw(WIDTH - MARGIN - 148, TOP);
  header.reduce((y, part) => part.draw(MARGIN, y) + 10, TOP);
  headlines.draw(MARGIN, headlinesTop, tallest);
  charts.forEach((chart, index) => chart.draw(left + index * widths[0], top));
  footer.reduce((y, part) => part.draw(MARGIN, y) + 5, top + tallest + 14);
  return canvas;
}

async function png(summary) {
  const canvas = await paint(summary);
  return new Promise((resolve) => canvas.toBlob(resolve, "image/png"));
}

function update({ data, parentElement }) {
  const root = parentElement.querySelector("[data-root]");
  if (!root.children.length) {
    root.className = "gemmscope-summary";
    root.innerHTML = `<button title="Copy a picture of this answer">Copy image</button>
      <button title="Save a picture of this answer">Save image</button>`;
  }
  const [copy, save] = root.children;
  copy.onclick = async () => {
    try {
      // Given a promise, the clipboard still counts the write as part of the click.
      await navigator.clipboard.write([new ClipboardItem({ "image/png": png(data) })]);
      copy.textContent = "Copied";
    } catch {
      copy.textContent = "No clipboard here: save it";
    }
    setTimeout(() => (copy.textContent = "Copy image"), 2500);
  };
  save.onclick = async () => {
    const href = URL.createObjectURL(await png(data));
    Object.assign(document.createElement("a"), { href, download: data.file }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60_000);
  };
}
