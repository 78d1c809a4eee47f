// A bar of tabs. A clicked tab is marked at once, and stays so through drawings that began before the click.
const ARROWS = { ArrowLeft: "previousElementSibling", ArrowRight: "nextElementSibling" };

function update({ data, parentElement, setStateValue }) {
  const bar = parentElement.querySelector("[data-root]");
  if (bar.key !== data.key) Object.assign(bar, { key: data.key, clicked: null, className: "gemmscope-tabs", role: "tablist" });
  const names = data.tabs.map(([name]) => name);

  function mark() {
    const open = names.includes(bar.clicked) ? bar.clicked : data.open;
    for (const tab of bar.children) Object.assign(tab, { ariaSelected: tab.name === open, tabIndex: tab.name === open ? 0 : -1 });
  }

  // A tab keeps its element, so a drawing between the press and the release of the mouse does not part them.
  for (const tab of [...bar.children]) if (!names.includes(tab.name)) tab.remove();
  data.tabs.forEach(([name, label], index) => {
    const tab = bar.children.namedItem(name) ?? Object.assign(document.createElement("button"), { name, role: "tab" });
    if (bar.children[index] !== tab) bar.insertBefore(tab, bar.children[index] ?? null);
    if (tab.textContent !== label) tab.textContent = label;
    tab.onkeydown = (event) => tab[ARROWS[event.key]]?.focus();
    tab.onclick = () => {
      bar.clicked = name;
      mark();
      setStateValue("clicked", { name });
    };
  });
  mark();
}
