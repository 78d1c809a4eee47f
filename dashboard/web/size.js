// M, N and K with a slider for square sizes. After the first drawing the server never writes to them.
const AXES = ["m", "n", "k"];
const DRAG_PAUSE_MS = 90;

function update({ data, parentElement, setStateValue }) {
  const root = parentElement.querySelector("[data-root]");
  root.report = setStateValue;
  if (root.dataset.key === data.key) return;
  root.dataset.key = data.key;
  root.className = "gemmscope-size";
  root.innerHTML = `<label>Size (sets M = N = K)<input type="range" min="0" max="${data.steps.length - 1}"></label>
    <div>${AXES.map((axis) => `<label>${axis.toUpperCase()}<input type="number" min="1"></label>`).join("")}</div>`;
  const [slider, ...entries] = root.querySelectorAll("input");
  let sent = JSON.stringify(data.sizes);
  let pause;

  function send() {
    clearTimeout(pause);
    const sizes = Object.fromEntries(AXES.map((axis, index) => [axis, entries[index].value]));
    if (JSON.stringify(sizes) !== sent) root.report("sizes", sizes);
    sent = JSON.stringify(sizes);
  }

  function moveSlider() {
    const edge = Math.cbrt(Math.abs(entries.reduce((product, entry) => product * entry.value, 1)));
    const distances = data.steps.map((step) => Math.abs(step - edge));
    slider.value = distances.indexOf(Math.min(...distances));
    slider.ariaValueText = data.steps[slider.value];
  }

  entries.forEach((entry, index) => {
    entry.value = data.sizes[AXES[index]];
    entry.onchange = () => (moveSlider(), send());
    // Over a box with the focus, the wheel would step its value and not scroll.
    entry.onwheel = () => entry.blur();
  });
  slider.oninput = () => {
    for (const entry of entries) entry.value = slider.ariaValueText = data.steps[slider.value];
    clearTimeout(pause);
    pause = setTimeout(send, DRAG_PAUSE_MS);
  };
  slider.onchange = send;
  moveSlider();
}
