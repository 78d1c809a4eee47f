// Keeps the address in step with the settings, and reports an address that the browser went back or forward to.
const state = (window.gemmscopeAddress ??= {});
// Opening or closing one of these is a step that Back undoes.
const STEPS = ["run", "view"];
const FIRST_PATIENCE_MS = 2000;

function lastSegment() {
  return location.pathname.split("/").pop();
}

function reportAddress() {
  state.visit = `${Date.now()}-${Math.random()}`;
  state.pending = { id: state.visit, page: lastSegment(), query: location.search.slice(1) };
  state.report("visit", state.pending);
  repeatUntilRead(state.pending, FIRST_PATIENCE_MS);
}

function reportAgain() {
  state.report("visit", { ...state.pending, again: Math.random() });
}

// A change of page discards the reports on their way. The wait doubles, since each report restarts the drawing.
function repeatUntilRead(visit, patience) {
  setTimeout(() => {
    if (state.pending !== visit) return;
    reportAgain();
    repeatUntilRead(visit, 2 * patience);
  }, patience);
}

// After two quick presses of Back, Streamlit would add the page of the first to the history, in place of all later ones.
// So from Back or Forward until the next click, it may add none.
function followHistory() {
  state.push = history.pushState.bind(history);
  history.pushState = (...entry) => state.travelling || state.push(...entry);
  window.addEventListener("popstate", () => ((state.travelling = true), reportAddress()));
  window.addEventListener("click", () => (state.travelling = false), true);
}

function update({ data, setStateValue }) {
  state.report = setStateValue;
  if (!state.visit) {
    state.visit = data.visit;
    followHistory();
  }
  if (data.visit !== state.visit) {
    // The server has yet to read the address, or has been restarted.
    return state.pending ? reportAgain() : reportAddress();
  }
  const [now, next] = [location.search, data.query].map((query) => new URLSearchParams(query));
  const here = data.pages.includes(lastSegment()) ? lastSegment() : "";
  if (here !== data.page) return;
  const settled = state.page === data.page && !state.pending;
  const step = settled && STEPS.some((name) => now.get(name) !== next.get(name));
  Object.assign(state, { page: data.page, pending: null });
  const address = location.pathname + (data.query && `?${data.query}`);
  if (step) state.push({}, "", address);
  else history.replaceState({}, "", address);
}
