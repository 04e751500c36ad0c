// @ts-check
/* global data, ALL, Stacks, Weights, Tree, Graph, FunctionTables */
/* global element, findFrames, amountOf, describe */
"use strict";

// All that the user chose is in the address, after the #. Each control changes that, and `show`
// then draws what it says. So Back, reloading and a pasted link need no code of their own.

const DEFAULTS = {
  show: "graph",
  view: data.firstView,
  /** "PID.TID:NAME", or ":NAME" for all of that name. */
  thread: "",
  invert: "",
  /** The frames that lead to the zoomed call, between dots. */
  zoom: "",
  search: "",
  sort: data.isComparison ? "-self-change" : "-self",
  /** The frame whose callers and callees are listed. */
  function: "",
};
/** @typedef {typeof DEFAULTS} Choices */

const search = /** @type {HTMLInputElement} */ (element("search"));
const threadMenu = /** @type {HTMLSelectElement} */ (element("thread"));
const tooltip = element("tooltip");
const stacks = new Stacks(data.stacks);

/**
 * Makes `make` run only when its arguments differ from the last ones.
 * @template {any[]} Arguments, Result
 * @param {(...given: Arguments) => Result} make @returns {(...given: Arguments) => Result}
 */
function remembered(make) {
  /** @type {{given: Arguments, result: Result} | null} */
  let last = null;
  return (...given) => {
    if (!last || last.given.some((value, i) => value !== given[i])) {
      last = { given, result: make(...given) };
    }
    return last.result;
  };
}

/** @param {string} choice @returns {(thread: Thread) => boolean} */
const isThread = (choice) => (thread) =>
  ["", `:${thread.name}`, `${thread.pid}.${thread.tid}:${thread.name}`].includes(choice);

const uprightTree = remembered(() => new Tree(stacks, false));
const invertedTree = remembered(() => new Tree(stacks, true));
const weightsOf = remembered(
  (/** @type {View} */ view, /** @type {string} */ thread) =>
    new Weights(stacks, view, data.threads.map(isThread(thread)))
);
const tablesOf = remembered(
  (/** @type {Weights} */ weights) =>
    new FunctionTables(weights, (frame) => choose({ function: String(frame) }))
);
const matchesOf = remembered((/** @type {string} */ typed) => {
  try {
    return findFrames(typed);
  } catch {
    return null;
  }
});
/** The calls that match. They are sorted only once somebody steps through them. */
const foundIn = remembered(
  (/** @type {Tree} */ tree, /** @type {Weights} */ weights, /** @type {boolean[]} */ matches) => ({
    calls: graph.callsOf((frame) => matches[frame]),
    isSorted: false,
  })
);

let choices = DEFAULTS;
/** @type {Weights} */
let weights;
/** @type {Graph} */
let graph;
/** The frame that the footer names. */
let named = ALL;
/** Whether the last change was one of the search text, which the next one then replaces. */
let isTyping = false;

function readAddress() {
  const given = new URLSearchParams(location.hash.slice(1));
  const pairs = Object.entries(DEFAULTS).map(([key, usual]) => [key, given.get(key) || usual]);
  isTyping = false;
  show(/** @type {Choices} */ (Object.fromEntries(pairs)));
}

/** @param {Partial<Choices>} changes */
function choose(changes) {
  const next = { ...choices, ...changes };
  const isUnusual = (/** @type {string[]} */ [key, value]) =>
    value !== DEFAULTS[/** @type {keyof Choices} */ (key)];
  const address = `#${new URLSearchParams(Object.entries(next).filter(isUnusual))}`;
  const isSame = address === (location.hash || "#");
  try {
    const replaces = isSame || (isTyping && "search" in changes);
    history[replaces ? "replaceState" : "pushState"](null, "", address);
  } catch {
    // A page inside a sandboxed frame may have no history.
  }
  isTyping = "search" in changes;
  show(next);
}

/** @param {string} id @param {boolean} isPressed */
const press = (id, isPressed) => element(id).setAttribute("aria-pressed", String(isPressed));

/** @param {Choices} next */
function show(next) {
  const keepsScroll = next !== choices && next.show === choices.show;
  const view = data.views.find(({ name }) => name === next.view) || data.views[0];
  const isKnown = [...threadMenu.options].some(({ value }) => value === next.thread);
  choices = { ...next, view: view.name, thread: isKnown ? next.thread : "" };
  weights = weightsOf(view, choices.thread);
  const isTable = choices.show === "table";
  document.body.classList.toggle("table", isTable);
  press("show-graph", !isTable);
  press("show-table", isTable);
  press("invert", choices.invert !== "");
  for (const name of ["cpu", "wait", "wall"]) press(`view-${name}`, name === view.name);
  threadMenu.value = choices.thread;
  if (search.value !== choices.search) search.value = choices.search;
  showHeading(view);
  element("empty").hidden = weights.whole + weights.wholeBefore > 0;
  element("empty").textContent =
    `${choices.thread ? "This thread has" : "There are"} no ` +
    (view.name === "wait" ? "waits." : "samples on a processor.");
  tooltip.hidden = true;
  if (isTable) showTables();
  if (!isTable) showGraph(keepsScroll);
}

const showHeading = remembered((/** @type {View} */ view) => {
  document.title = element("headline").textContent = view.headline;
  element("accounts").replaceChildren();
  for (const { label, text, alarm, remarks } of view.accounts) {
    const [first, ...rest] = text.trimEnd().split("\n");
    const details = element("accounts").appendChild(document.createElement("details"));
    const summary = details.appendChild(document.createElement("summary"));
    summary.append(`${label}${first} ${remarks > 0 ? `${amountOf(remarks, "remark")}. ` : ""}`);
    summary.appendChild(document.createElement("strong")).textContent = alarm;
    details.appendChild(document.createElement("pre")).textContent =
      rest.join("\n") || "Nothing is missing.";
  }
});

/** @param {number} frame @param {string[]} phrases */
function showInFooter(frame, phrases) {
  named = frame;
  element("name").textContent = data.frames[frame][0];
  element("figures").textContent = phrases.join(" · ");
  element("copy").textContent = "Copy name";
  for (const id of ["copy", "to-table", "to-graph"]) {
    element(id).toggleAttribute("disabled", frame === ALL);
  }
}

/** @param {string} count How many things match. */
function showMatched(count) {
  const matches = matchesOf(choices.search);
  const share = matches && choices.search && describe(weights, weights.ofMatches(matches), 0);
  const result = share ? `${count}, in ${share.join(" · ")}` : "That is not a valid pattern";
  element("matched").textContent = choices.search && result;
}

/** @param {number} count */
const countOfMatches = (count) => `${amountOf(count, "")} match${count === 1 ? "" : "es"}`;

function showTables() {
  const tables = tablesOf(weights);
  const matches = matchesOf(choices.search) || [];
  tables.drawFunctions(choices.sort, choices.search, matches, (sort) => choose({ sort }));
  showMatched(amountOf(tables.listed.length, "function"));
  const chosen = /^\d+$/.test(choices.function) ? Number(choices.function) : ALL;
  const [frame = ALL] = chosen < ALL ? [chosen] : tables.listed;
  const { self, total } = tables.sums;
  const phrases = describe(weights, total, frame, { frame, self: self.now[frame] });
  showInFooter(frame, frame === ALL ? [] : phrases);
  tables.drawNeighbours(frame);
}

function found() {
  const matches = choices.search && matchesOf(choices.search);
  return matches ? foundIn(graph.tree, weights, matches) : { calls: [], isSorted: true };
}

/** @param {boolean} keepsScroll Unless the graph has changed. */
function showGraph(keepsScroll) {
  const tree = choices.invert ? invertedTree() : uprightTree();
  tree.weigh(weights);
  const zoomed = tree.follow(choices.zoom.split(".").filter(Boolean).map(Number));
  const last = graph;
  graph = new Graph(tree, weights, zoomed, matchesOf(choices.search) || []);
  graph.drawLegend();
  const { length } = found().calls;
  showMatched(countOfMatches(length));
  for (const id of ["previous", "next"]) element(id).toggleAttribute("disabled", length === 0);
  element("reset").toggleAttribute("disabled", zoomed === 0);
  const staysPut = last && last.tree === tree && last.weights === weights && last.zoomed === zoomed;
  graph.select(staysPut && graph.places.has(last.selected) ? last.selected : zoomed);
  showInFooter(tree.frame[graph.selected], describeCall(graph.selected));
  if (!staysPut || !keepsScroll) graph.scrollToZoomed();
}

/** @param {number} call */
function describeCall(call) {
  const { tree } = graph;
  const self = tree.isInverted ? undefined : tree.self(call).now[0];
  return describe(weights, tree.total, call, { frame: tree.frame[call], self });
}

/** @param {number} call */
function select(call) {
  const box = graph.select(call);
  if (!box) return;
  showInFooter(graph.tree.frame[call], describeCall(call));
  box.scrollIntoView({ block: "nearest" });
}

/** @param {number} call */
function zoom(call) {
  const { tree } = graph;
  if (call >= 0) choose({ zoom: tree.pathTo(call).map((step) => tree.frame[step]).join(".") });
  select(call);
}

/** @param {number} call */
function reveal(call) {
  if (graph.zoomToShow(call) !== graph.zoomed) zoom(graph.zoomToShow(call));
  select(call);
}

/**
 * Goes through the matches from the widest to the narrowest.
 * @param {number} step
 */
function stepThroughMatches(step) {
  const matching = found();
  const { calls } = matching;
  if (calls.length === 0) return;
  if (!matching.isSorted) calls.sort((a, b) => graph.size(b) - graph.size(a));
  matching.isSorted = true;
  const at = calls.indexOf(graph.selected);
  const next = at < 0 && step < 0 ? calls.length - 1 : (at + step + calls.length) % calls.length;
  reveal(calls[next]);
  showMatched(`${amountOf(next + 1, "")} of ${countOfMatches(calls.length)}`);
}

function showNamedInGraph() {
  const wanted = named;
  choose({ show: "graph" });
  const calls = graph.callsOf((frame) => frame === wanted);
  if (calls.length > 0) reveal(calls.reduce((a, b) => (graph.size(b) > graph.size(a) ? b : a)));
}

const showNamedInTable = () => choose({ show: "table", function: named < ALL ? `${named}` : "" });
const toggleInversion = () => choose({ invert: choices.invert ? "" : "1", zoom: "" });

function copyName() {
  // The newer clipboard is not there for a page that came over plain HTTP.
  /** @param {ClipboardEvent} event */
  const fill = (event) => {
    if (event.clipboardData) event.clipboardData.setData("text/plain", data.frames[named][0]);
    event.preventDefault();
  };
  /** @type {Selection} */ (getSelection()).selectAllChildren(element("name"));
  document.addEventListener("copy", fill);
  element("copy").textContent = document.execCommand("copy") ? "Copied" : "Press Ctrl+C";
  document.removeEventListener("copy", fill);
}

/** @type {Record<string, (() => void) | undefined>} */
const GRAPH_KEYS = {
  ArrowUp: () => select(graph.overOrUnderSelected(true)),
  ArrowDown: () => select(graph.overOrUnderSelected(false)),
  ArrowLeft: () => select(graph.besideSelected(-1)),
  ArrowRight: () => select(graph.besideSelected(1)),
  Enter: () => zoom(graph.selected),
  Escape: () => zoom(0),
  n: () => stepThroughMatches(1),
  N: () => stepThroughMatches(-1),
  i: toggleInversion,
  f: showNamedInTable,
  c: copyName,
  "/": () => search.select(),
};
/** @type {typeof GRAPH_KEYS} */
const TABLE_KEYS = { f: showNamedInGraph, c: copyName, "/": () => search.select() };

/** @param {KeyboardEvent} event */
function handleKey(event) {
  if (event.ctrlKey || event.metaKey || event.altKey || event.target === threadMenu) return;
  const isGraph = choices.show !== "table";
  if (event.target === search) {
    if (event.key === "Enter" && isGraph) stepThroughMatches(event.shiftKey ? -1 : 1);
    if (event.key !== "Escape" && event.key !== "Enter") return;
    if (event.key === "Escape") choose({ search: "" });
    search.blur();
    element("graph").focus({ preventScroll: true });
    return;
  }
  const action = (isGraph ? GRAPH_KEYS : TABLE_KEYS)[event.key];
  if (!action || (event.key === "Enter" && event.target !== element("graph"))) return;
  event.preventDefault();
  (event.key === "/" ? search : element("graph")).focus({ preventScroll: true });
  action();
}

/** @param {MouseEvent} event */
function showTooltip(event) {
  const call = graph.callUnder(event);
  tooltip.hidden = call < 0;
  element("graph").classList.toggle("pointing", call >= 0);
  if (call < 0) return;
  tooltip.textContent = [data.frames[graph.tree.frame[call]][0], ...describeCall(call)].join("\n");
  tooltip.style.left = "0";
  const left = Math.min(event.clientX + 12, innerWidth - tooltip.offsetWidth - 8);
  const above = event.clientY - tooltip.offsetHeight - 12;
  tooltip.style.left = `${Math.max(left, 0)}px`;
  tooltip.style.top = `${above > 0 ? above : event.clientY + 16}px`;
}

/** Two recordings have only the names of their threads in common. */
function listThreads() {
  /** @type {Map<string, Thread[]>} */
  const byName = new Map(data.threads.map(({ name }) => [name, []]));
  for (const thread of data.threads) (byName.get(thread.name) || []).push(thread);
  threadMenu.add(new Option("All threads", ""));
  for (const [name, threads] of byName) {
    const note = threads.length > 1 ? `all ${threads.length}` : threads[0].tid;
    threadMenu.add(new Option(data.isComparison ? name : `${name} (${note})`, `:${name}`));
    for (const { pid, tid } of data.isComparison || threads.length === 1 ? [] : threads) {
      threadMenu.add(new Option(`\u2003${name} (${tid})`, `${pid}.${tid}:${name}`));
    }
  }
}

/** @param {boolean} isDark */
function setTheme(isDark) {
  document.documentElement.classList.toggle("dark", isDark);
  press("theme", isDark);
}

function start() {
  const prefersDark = matchMedia("(prefers-color-scheme: dark)");
  setTheme(prefersDark.matches);
  prefersDark.addEventListener("change", () => setTheme(prefersDark.matches));
  listThreads();
  for (const button of element("views").querySelectorAll("button")) {
    button.disabled = !data.views.some(({ name }) => name === button.value);
    if (button.disabled) button.title = "Not in this profile. Waits are recorded with --wall.";
    button.onclick = () => choose({ view: button.value });
  }
  element("theme").onclick = () => setTheme(!document.documentElement.classList.contains("dark"));
  element("show-graph").onclick = () => choose({ show: "graph" });
  element("show-table").onclick = () => choose({ show: "table" });
  element("invert").onclick = toggleInversion;
  element("reset").onclick = () => zoom(0);
  element("previous").onclick = () => stepThroughMatches(-1);
  element("next").onclick = () => stepThroughMatches(1);
  element("copy").onclick = copyName;
  element("to-table").onclick = showNamedInTable;
  element("to-graph").onclick = showNamedInGraph;
  element("graph").onclick = (event) => zoom(graph.callUnder(event));
  element("graph").onmousemove = showTooltip;
  element("graph").onmouseleave = () => (tooltip.hidden = true);
  threadMenu.onchange = () => choose({ thread: threadMenu.value });
  search.oninput = () => choose({ search: search.value });
  addEventListener("keydown", handleKey);
  addEventListener("resize", () => show(choices));
  addEventListener("popstate", readAddress);
  history.scrollRestoration = "manual";
  readAddress();
  element("graph").focus({ preventScroll: true });
}

start();
