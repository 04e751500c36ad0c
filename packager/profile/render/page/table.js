// @ts-check
/* global data, element, labelFor, amountOf, ALL */
/* exported FunctionTables */
"use strict";

const ROWS_AT_ONCE = 200;

/**
 * @typedef {{key: string, title: string, style: string, value: (frame: number) => number | string,
 *            text: (frame: number, room: number) => string}} Column
 */

/** @type {Column} */
const NAME_COLUMN = {
  key: "name",
  title: "Function",
  style: "name",
  value: (frame) => data.frames[frame][0],
  text: (frame, room) =>
    data.frames[frame][2] === "thread"
      ? `${data.frames[frame][0]} (thread)`
      : labelFor(data.frames[frame][0], room),
};

/** @type {Column} */
const FILE_COLUMN = {
  key: "file",
  title: "In",
  style: "file",
  value: (frame) => data.frames[frame][1],
  text: (frame) => data.frames[frame][1],
};

/** The table of all functions, and those of one function's callers and callees. */
class FunctionTables {
  /** @param {Weights} weights @param {(frame: number) => void} choose */
  constructor(weights, choose) {
    this.weights = weights;
    this.choose = choose;
    this.sums = weights.ofFunctions();
    /** What the table of all functions was last drawn for. */
    this.drawnFor = "";
    /** @type {number[]} */
    this.listed = [];
  }

  /**
   * A share, and its count or how it changed.
   * @param {string} title @param {Counts} counts @returns {Column[]}
   */
  columnsOf(title, counts) {
    const { weights } = this;
    const key = title.toLowerCase();
    const isTime = weights.view.unit === "nanosecond";
    /** @param {number} frame */
    const value = (frame) => weights.share(counts, frame);
    /** @param {number} frame */
    const change = (frame) => weights.change(counts, frame);
    return [
      { key, title, style: "share", value, text: (frame) => `${value(frame).toFixed(2)}%` },
      data.isComparison
        ? {
            key: `${key}-change`,
            title: "Change",
            style: "count",
            value: change,
            text: (frame) => (change(frame) > 0 ? "+" : "") + change(frame).toFixed(2),
          }
        : {
            key: `${key}-count`,
            title: isTime ? "Time" : weights.view.unit === "sample" ? "Samples" : "Events",
            style: "count",
            value,
            text: (frame) => amountOf(counts.now[frame], isTime ? "nanosecond" : ""),
          },
    ];
  }

  /**
   * @param {string} order A column's key, after a minus if the largest comes first.
   * @param {string} search @param {boolean[]} matches @param {(order: string) => void} sort
   */
  drawFunctions(order, search, matches, sort) {
    const drawnFor = JSON.stringify([order, search, innerWidth]);
    if (drawnFor === this.drawnFor) return;
    this.drawnFor = drawnFor;
    const { self, total } = this.sums;
    const columns = [...this.columnsOf("Self", self), ...this.columnsOf("Total", total)];
    columns.push(NAME_COLUMN, FILE_COLUMN);
    const sorter = columns.find(({ key }) => key === order.replace(/^-/, "")) || columns[0];
    const sign = order.startsWith("-") ? -1 : 1;
    const values = data.frames.map((_, frame) => sorter.value(frame));
    this.listed = this.framesIn(total)
      .filter((frame) => data.frames[frame][2] !== "thread" && (search === "" || matches[frame]))
      .sort((a, b) => sign * (Number(values[a] > values[b]) - Number(values[a] < values[b])));

    const hadFocus = document.activeElement && document.activeElement.closest("#functions th");
    const heads = this.fill("functions", columns, this.listed, "No function matches.");
    columns.forEach((column, i) => {
      const button = document.createElement("button");
      const isText = column === NAME_COLUMN || column === FILE_COLUMN;
      const isNextDescending = column === sorter ? sign > 0 : !isText;
      button.textContent = column.title;
      button.value = column.key;
      button.onclick = () => sort((isNextDescending ? "-" : "") + column.key);
      heads[i].replaceChildren(button);
      if (column !== sorter) return;
      heads[i].setAttribute("aria-sort", sign < 0 ? "descending" : "ascending");
      if (hadFocus) button.focus();
    });
  }

  /** @param {number} frame */
  drawNeighbours(frame) {
    for (const row of element("functions").querySelectorAll("tbody tr")) {
      const isChosen = row.id === `functions-${frame}`;
      row.setAttribute("aria-current", String(isChosen));
      if (isChosen) row.scrollIntoView({ block: "nearest" });
    }
    for (const id of ["callers", "callees"]) {
      const [title, step] = id === "callers" ? ["Callers", -1] : ["Callees", 1];
      const whose = frame === ALL ? "" : ` of ${labelFor(data.frames[frame][0], 44)}`;
      element(`of-${id}`).textContent = title + whose;
      const counts = this.weights.ofNeighbours(frame, step);
      const columns = [...this.columnsOf("Total", counts), NAME_COLUMN];
      this.fill(id, columns, this.framesIn(counts), "None.");
    }
  }

  /**
   * The largest first.
   * @param {Counts} counts
   */
  framesIn(counts) {
    return Array.from({ length: ALL }, (_, frame) => frame)
      .filter((frame) => counts.has(frame))
      .sort((a, b) => counts.now[b] - counts.now[a] || counts.before[b] - counts.before[a]);
  }

  /**
   * Returns the cells of its head.
   * @param {string} id @param {Column[]} columns @param {number[]} frames @param {string} ifNone
   */
  fill(id, columns, frames, ifNone) {
    const table = /** @type {HTMLTableElement} */ (element(id));
    table.replaceChildren();
    const head = table.createTHead().insertRow();
    const heads = columns.map(({ title, style }) => {
      const cell = head.appendChild(document.createElement("th"));
      return Object.assign(cell, { textContent: title, className: style, scope: "col" });
    });
    const room = (heads[columns.indexOf(NAME_COLUMN)].clientWidth - 16) / 7.3;
    const body = table.createTBody();
    const foot = table.createTFoot().insertRow().insertCell();
    foot.colSpan = heads.filter((cell) => cell.offsetWidth > 0).length;
    const addRows = () => {
      for (const frame of frames.slice(body.rows.length, body.rows.length + ROWS_AT_ONCE)) {
        this.addRow(body, columns, frame, room).id = `${id}-${frame}`;
      }
      foot.textContent = frames.length > 0 ? "" : ifNone;
      if (body.rows.length === frames.length) return;
      const more = foot.appendChild(document.createElement("button"));
      more.className = "more";
      more.textContent = `Show more (${amountOf(frames.length - body.rows.length, "")} left)`;
      more.onclick = addRows;
    };
    addRows();
    return heads;
  }

  /**
   * @param {HTMLTableSectionElement} body @param {Column[]} columns @param {number} frame
   * @param {number} room For the name, in characters.
   */
  addRow(body, columns, frame, room) {
    const row = body.insertRow();
    row.onclick = () => this.choose(frame);
    for (const column of columns) {
      const cell = row.insertCell();
      cell.className = column.style;
      // A button, so that the keyboard reaches the row.
      const holder =
        column === NAME_COLUMN ? cell.appendChild(document.createElement("button")) : cell;
      holder.textContent = column.text(frame, room);
      if (column.style === "name" || column.style === "file") cell.title = `${column.value(frame)}`;
      if (column === NAME_COLUMN && data.frames[frame][3]) cell.classList.add("inlined");
    }
    return row;
  }
}
