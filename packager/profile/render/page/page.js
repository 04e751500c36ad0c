// @ts-check
"use strict";

/**
 * What ../html.cc writes. A frame is its name, its file, its kind, and "inlined" or "". Each
 * node is four numbers: frame, depth, own count, and own count before. It precedes its callees.
 * @typedef {{headline: string, quality: string, isComparison: boolean, unit: string,
 *            frames: string[][], nodes: number[]}} Data
 */

const ROW = 18;
const NARROWEST_PIXELS = 0.7;

class Call {
  /** @param {number} frame @param {Call | null} parent */
  constructor(frame, parent) {
    this.frame = frame;
    this.parent = parent;
    /** @type {number} */
    this.depth = parent ? parent.depth + 1 : 0;
    /** @type {Call[]} */
    this.children = [];
    this.self = 0;
    this.selfBefore = 0;
    this.total = 0;
    this.before = 0;
    if (parent) parent.children.push(this);
  }

  /**
   * Ends a stack here.
   * @param {number} samples @param {number} before
   */
  count(samples, before) {
    this.self += samples;
    this.selfBefore += before;
    for (let call = /** @type {Call | null} */ (this); call; call = call.parent) {
      call.total += samples;
      call.before += before;
    }
  }

  /**
   * Depth first. `visit` says whether to go deeper.
   * @param {(call: Call) => boolean} visit
   */
  walk(visit) {
    /** @type {Call[]} */
    const pending = [this];
    for (let call = pending.pop(); call; call = pending.pop()) {
      if (!visit(call)) continue;
      for (let i = call.children.length - 1; i >= 0; --i) pending.push(call.children[i]);
    }
  }
}

/** @param {string} id */
const element = (id) => /** @type {HTMLElement} */ (document.getElementById(id));
const graph = element("graph");
const tooltip = element("tooltip");
const search = /** @type {HTMLInputElement} */ (element("search"));

/** @type {Data} */
const data = JSON.parse(element("data").textContent || "");
const ALL = data.frames.push(["all", "", "thread", ""]) - 1;

function readTree() {
  const path = [new Call(ALL, null)];
  for (let i = 0; i < data.nodes.length; i += 4) {
    const [frame, depth, samples, before] = data.nodes.slice(i, i + 4);
    path[depth + 1] = new Call(frame, path[depth]);
    if (samples + before > 0) path[depth + 1].count(samples, before);
  }
  return path[0];
}

/**
 * The tree whose first row is where the samples fell, with callers below.
 * @param {Call} tree
 */
function invertTree(tree) {
  const top = new Call(ALL, null);
  tree.walk((leaf) => {
    if (leaf.self + leaf.selfBefore === 0) return true;
    let copy = top;
    for (let call = leaf; call.parent; call = call.parent) {
      const frame = call.frame;
      copy = copy.children.find((child) => child.frame === frame) || new Call(frame, copy);
    }
    copy.count(leaf.self, leaf.selfBefore);
    return true;
  });
  top.walk((call) => Boolean(call.children.sort(widestFirst)));
  return top;
}

const upright = readTree();
/** @type {Call | null} */
let inverted = null;
let root = upright;
let zoomed = root;
let selected = root;
/** @type {boolean[]} By frame. */
let matches = [];
/** @type {Map<Call, HTMLElement>} */
const boxes = new Map();
/** @type {WeakMap<EventTarget, Call>} */
const calls = new WeakMap();

/** @param {number} part @param {number} whole */
const percent = (part, whole) => (whole > 0 ? (100 * part) / whole : 0);
/** @param {Call} call */
const change = (call) => percent(call.total, upright.total) - percent(call.before, upright.before);
/**
 * In a comparison both recordings get room, so what is gone still shows.
 * @param {Call} call
 */
const weight = (call) => percent(call.total, upright.total) + percent(call.before, upright.before);
/** @param {Call} a @param {Call} b */
const widestFirst = (a, b) => weight(b) - weight(a);

/** @param {number} count @param {number} whole */
function samples(count, whole) {
  const share = percent(count, whole).toFixed(2);
  return `${count.toLocaleString("en")} ${data.unit}${count === 1 ? "" : "s"} (${share}%)`;
}

/** @param {Call} call */
function describe(call) {
  const [name, object, kind, inlined] = data.frames[call.frame];
  const lines = [name, samples(call.total, upright.total)];
  if (root === upright) lines.push(`self: ${samples(call.self, upright.total)}`);
  if (data.isComparison) lines.push(`before: ${samples(call.before, upright.before)}`);
  const place = object === `[${kind}]` ? "" : object;
  if (call.parent) lines.push([kind, place, inlined].filter(Boolean).join(", "));
  return lines;
}

/** @param {string} kind */
const colourOfKind = (kind) => `var(--${kind.replace(" ", "-")})`;

/** @param {Call} call @param {number} largestChange */
function colourOf(call, largestChange) {
  if (!data.isComparison) return colourOfKind(data.frames[call.frame][2]);
  const strength = Math.sqrt(Math.abs(change(call)) / largestChange) * 100;
  const colour = colourOfKind(change(call) > 0 ? "more" : "less");
  return `color-mix(in srgb, ${colour} ${strength}%, var(--same))`;
}

/** Where each visible call goes, as fractions of the width. */
function layOut() {
  /** @type {Map<Call, {left: number, width: number}>} */
  const places = new Map();
  for (let call = /** @type {Call | null} */ (zoomed); call; call = call.parent) {
    places.set(call, { left: 0, width: 1 });
  }
  const narrowest = NARROWEST_PIXELS / graph.clientWidth;
  zoomed.walk((call) => {
    const place = places.get(call);
    if (!place) return false;
    let left = place.left;
    for (const child of call.children) {
      const width = weight(child) / weight(zoomed);
      if (width >= narrowest) places.set(child, { left, width });
      left += width;
    }
    return true;
  });
  return places;
}

function draw() {
  const places = layOut();
  let deepest = 0;
  let largestChange = Number.MIN_VALUE;
  for (const call of places.keys()) {
    deepest = Math.max(deepest, call.depth);
    largestChange = Math.max(largestChange, Math.abs(change(call)));
  }
  const pixels = graph.clientWidth;
  const drawn = document.createDocumentFragment();
  boxes.clear();
  for (const [call, { left, width }] of places) {
    const box = drawn.appendChild(document.createElement("div"));
    const [name, , , inlined] = data.frames[call.frame];
    box.id = `call-${boxes.size}`;
    box.textContent = width * pixels > 20 ? name : "";
    box.className = inlined;
    box.classList.toggle("caller", call.depth < zoomed.depth);
    box.classList.toggle("match", Boolean(matches[call.frame]));
    box.setAttribute("role", "treeitem");
    box.setAttribute("aria-label", name);
    box.setAttribute("aria-level", String(call.depth + 1));
    box.style.left = `${100 * left}%`;
    box.style.width = `${100 * width}%`;
    box.style[root === upright ? "bottom" : "top"] = `${call.depth * ROW}px`;
    box.style.setProperty("--fill", colourOf(call, largestChange));
    boxes.set(call, box);
    calls.set(box, call);
  }
  graph.replaceChildren(drawn);
  graph.style.height = `${(deepest + 1) * ROW}px`;
  graph.classList.toggle("inverted", root !== upright);
  element("reset").toggleAttribute("disabled", zoomed === root);
  tooltip.hidden = true;
  select(boxes.has(selected) ? selected : zoomed);
}

/** @param {Call | null | undefined} call */
function select(call) {
  const box = call && boxes.get(call);
  if (!call || !box) return;
  const previous = boxes.get(selected);
  if (previous) previous.removeAttribute("aria-selected");
  selected = call;
  box.setAttribute("aria-selected", "true");
  box.scrollIntoView({ block: "nearest" });
  graph.setAttribute("aria-activedescendant", box.id);
  element("status").textContent = describe(call).join(" · ");
}

/** @param {Call} call */
function zoom(call) {
  zoomed = selected = call;
  draw();
}

function toggleInversion() {
  inverted = inverted || invertTree(upright);
  root = root === upright ? inverted : upright;
  element("invert").setAttribute("aria-pressed", String(root !== upright));
  zoom(root);
}

/**
 * Names are full of brackets, so a pattern needs slashes around it.
 * @param {string} typed
 */
function matcherFor(typed) {
  const pattern = /^\/(.+)\/$/.exec(typed);
  const regex = pattern && new RegExp(pattern[1]);
  return (/** @type {string} */ name) =>
    regex ? regex.test(name) : typed !== "" && name.toLowerCase().includes(typed.toLowerCase());
}

function applySearch() {
  let problem = "";
  try {
    const matcher = matcherFor(search.value);
    matches = data.frames.map(([name], frame) => frame !== ALL && matcher(name));
  } catch {
    matches = [];
    problem = "That is not a valid pattern";
  }
  let matched = 0;
  upright.walk((call) => {
    if (matches[call.frame]) matched += call.total;
    return !matches[call.frame];
  });
  const result = problem || `In ${samples(matched, upright.total)}`;
  element("matched").textContent = search.value && result;
  draw();
}

function selectNextMatch() {
  /** @type {Call[]} */
  const found = [];
  root.walk((call) => {
    if (matches[call.frame]) found.push(call);
    return true;
  });
  found.sort(widestFirst);
  const next = found[(found.indexOf(selected) + 1) % found.length];
  if (next && !boxes.has(next)) zoom(root);
  if (next && !boxes.has(next)) zoom(next);
  select(next);
}

function selectWidestChild() {
  const visible = selected.children.filter((child) => boxes.has(child));
  select(visible.sort(widestFirst)[0]);
}

/** @param {number} step */
function selectNeighbour(step) {
  const row = [...boxes.keys()].filter((call) => call.depth === selected.depth);
  select(row[row.indexOf(selected) + step]);
}

/** @param {boolean} isDark */
function setTheme(isDark) {
  document.documentElement.classList.toggle("dark", isDark);
  element("theme").setAttribute("aria-pressed", String(isDark));
}

function drawLegend() {
  const kinds = new Set(data.frames.map((frame) => frame[2]));
  for (const kind of data.isComparison ? ["more", "less"] : kinds) {
    const key = element("legend").appendChild(document.createElement("span"));
    key.style.setProperty("--fill", colourOfKind(kind));
    key.append(document.createElement("i"), kind);
  }
}

/** @type {Record<string, (() => void) | undefined>} */
const KEYS = {
  ArrowUp: () => (root === upright ? selectWidestChild() : select(selected.parent)),
  ArrowDown: () => (root === upright ? select(selected.parent) : selectWidestChild()),
  ArrowLeft: () => selectNeighbour(-1),
  ArrowRight: () => selectNeighbour(1),
  Enter: () => zoom(selected),
  Escape: () => zoom(root),
  "/": () => search.focus(),
  n: selectNextMatch,
  i: toggleInversion,
};

/** @param {KeyboardEvent} event */
function handleKey(event) {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.target === search) {
    if (event.key === "Enter") selectNextMatch();
    if (event.key === "Escape") search.value = "";
    if (event.key === "Escape") applySearch();
    if (event.key === "Enter" || event.key === "Escape") graph.focus({ preventScroll: true });
    return;
  }
  const action = KEYS[event.key];
  if (!action || (event.key === "Enter" && event.target !== graph)) return;
  event.preventDefault();
  graph.focus({ preventScroll: true });
  action();
}

/** @param {MouseEvent} event */
function showTooltip(event) {
  const call = event.target && calls.get(event.target);
  tooltip.hidden = !call;
  if (!call) return;
  tooltip.textContent = describe(call).join("\n");
  tooltip.style.left = "0";
  const left = Math.min(event.clientX + 12, innerWidth - tooltip.offsetWidth - 8);
  const above = event.clientY - tooltip.offsetHeight - 12;
  tooltip.style.left = `${Math.max(left, 0)}px`;
  tooltip.style.top = `${above > 0 ? above : event.clientY + 16}px`;
}

function start() {
  const [summary, ...shortfalls] = data.quality.trimEnd().split("\n");
  document.title = element("headline").textContent = data.headline;
  element("quality").textContent = summary;
  element("shortfalls").textContent = shortfalls.join("\n") || "Nothing is missing.";
  const prefersDark = matchMedia("(prefers-color-scheme: dark)");
  setTheme(prefersDark.matches);
  prefersDark.addEventListener("change", () => setTheme(prefersDark.matches));
  element("theme").onclick = () => setTheme(!document.documentElement.classList.contains("dark"));
  element("invert").onclick = toggleInversion;
  element("reset").onclick = () => zoom(root);
  search.oninput = applySearch;
  graph.onclick = (event) => zoom((event.target && calls.get(event.target)) || zoomed);
  graph.onmousemove = showTooltip;
  graph.onmouseleave = () => (tooltip.hidden = true);
  addEventListener("keydown", handleKey);
  addEventListener("resize", draw);
  drawLegend();
  draw();
  graph.focus({ preventScroll: true });
}

start();
