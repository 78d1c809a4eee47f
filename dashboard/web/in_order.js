// Stands after each script. Streamlit awaits an import before every call, and Chromium ends the imports that wait for
// one script's first load in any order, so an older drawing may come last.
export default function (call) {
  const root = call.parentElement.querySelector("[data-root]");
  if (!root || call.data.serial < root.serial) return;
  root.serial = call.data.serial;
  update(call);
}
