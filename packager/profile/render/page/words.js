// @ts-check
/* global data, ALL, percent */
/* exported element, labelFor, findFrames, amountOf, describe */
"use strict";

// Names and numbers, as the page shows and searches them.

/** @param {string} id */
const element = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/**
 * Puts `filler` in place of each list of template arguments. Rust's `<T as Trait>` is none.
 * @param {string} name @param {string} filler
 */
function withoutArguments(name, filler) {
  if (!name.includes("<")) return name;
  let short = "";
  let depth = 0;
  for (const token of name.match(/operator(?:<=>|<<=?|>>=?|[<>]=?) ?|->|[<>]|\w+|[^]/g) || []) {
    if (token === "<" && (depth > 0 || /[\w\]]$|operator\W+$/.test(short))) {
      if (depth++ === 0) short += filler;
    } else if (token === ">" && depth > 0) {
      --depth;
    } else if (depth === 0) {
      short += token;
    }
  }
  return depth === 0 ? short : name;
}

/**
 * The end of a C++ name tells most, so arguments and then outer scopes give way to it.
 * @param {string} name @param {number} room In characters.
 */
function labelFor(name, room) {
  if (name.length <= room) return name;
  const scopes = withoutArguments(name, "<…>").split("::");
  let label = scopes.join("::");
  while (label.length > room && scopes.length > 1) {
    scopes.shift();
    label = `…${scopes.join("::")}`;
  }
  return label.length > room ? scopes[0] : label;
}

/** @type {string[]} By frame. */
const plainNames = [];

/**
 * By frame, whether it matches. A thread is no function, so it never does.
 * Names are full of brackets, so a pattern needs slashes around it.
 * `vector::at` finds `std::vector<int>::at`. Throws if the pattern is not valid.
 * @param {string} typed
 */
function findFrames(typed) {
  if (typed === "") return [];
  const pattern = /^\/(.+)\/([gimsu]*)$/.exec(typed);
  const regex = pattern && new RegExp(pattern[1], pattern[2].replace("g", ""));
  const text = typed.toLowerCase();
  /** @param {string} name */
  const matches = (name) => (regex ? regex.test(name) : name.toLowerCase().includes(text));
  return data.frames.map(([name, , kind], frame) => {
    plainNames[frame] = plainNames[frame] || withoutArguments(name, "");
    return frame !== ALL && kind !== "thread" && (matches(name) || matches(plainNames[frame]));
  });
}

/**
 * "1,024 samples" or "2.47 s".
 * @param {number} count @param {string} unit Or none.
 */
function amountOf(count, unit) {
  if (unit !== "nanosecond") {
    return count.toLocaleString("en") + (unit && ` ${unit}${count === 1 ? "" : "s"}`);
  }
  if (count === 0 || count >= 999.5e6) return `${(count / 1e9).toFixed(2)} s`;
  if (count >= 999.5e3) return `${(count / 1e6).toPrecision(3)} ms`;
  return `${(count / 1e3).toPrecision(3)} µs`;
}

/**
 * The phrases that describe one of `counts`, with its own part if that is given.
 * @param {Weights} weights @param {Counts} counts @param {number} index
 * @param {{frame?: number, self?: number}} more
 */
function describe(weights, counts, index, { frame = ALL, self } = {}) {
  /** @param {number} count @param {number} whole */
  const part = (count, whole) => {
    const share = percent(count, whole);
    const shown = share > 0 && share < 0.005 ? "<0.01" : share.toFixed(2);
    return `${amountOf(count, weights.view.unit)} (${shown}%)`;
  };
  const phrases = [part(counts.now[index], weights.whole)];
  if (self !== undefined) phrases.push(`self: ${part(self, weights.whole)}`);
  if (data.isComparison) phrases.push(`before: ${part(counts.before[index], weights.wholeBefore)}`);
  const [, object, kind, inlined] = data.frames[frame];
  const place = object === `[${kind}]` ? "" : object;
  if (frame !== ALL) phrases.push([kind, place, inlined].filter(Boolean).join(", "));
  return phrases;
}
