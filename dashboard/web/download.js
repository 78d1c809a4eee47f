// Saves the bytes that the server sent, once. They are the ticket, a line break, the file's name, another, and the file.
const saved = (window.gemmscopeSaved ??= new Set());

function update({ data, setStateValue }) {
  const end = data.indexOf(10, data.indexOf(10) + 1);
  const [ticket, name] = new TextDecoder().decode(data.subarray(0, end)).split("\n");
  if (!saved.has(ticket)) {
    saved.add(ticket);
    const href = URL.createObjectURL(new Blob([data.subarray(end + 1)]));
    Object.assign(document.createElement("a"), { href, download: name }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60_000);
  }
  setStateValue("saved", { ticket });
}
