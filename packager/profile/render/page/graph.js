// @ts-check
/* global data, element, labelFor */
/* exported Graph */
"use strict";

const ROW = 18;
const CHARACTER_PIXELS = 7.3;
const NARROWEST_PIXELS = 0.7;
/** Narrower calls have no room for a name. There may be very many, so they share a few shapes. */
const NARROWEST_BOX_PIXELS = 12;
/** A change of so many points has the full colour, at any zoom. ../svg.cc has the same. */
const LARGE_CHANGE = 10;
const CALLERS_IN_VIEW = 2;
const SVG = "http://www.w3.org/2000/svg";

/** @param {string} kind */
const colourOfKind = (kind) => `var(--${kind.replace(" ", "-")})`;

/** @param {number} change In points. */
function colourOfChange(change) {
  const strength = 5 * Math.round(20 * Math.sqrt(Math.min(Math.abs(change) / LARGE_CHANGE, 1)));
  return `color-mix(in srgb, var(--${change > 0 ? "more" : "less"}) ${strength}%, var(--same))`;
}

/** @typedef {{call: number, row: number, left: number, width: number}} Place In pixels. */

/** The flame graph, as it is drawn once. */
class Graph {
  /**
   * @param {Tree} tree @param {Weights} weights @param {number} zoomed
   * @param {boolean[]} matches By frame.
   */
  constructor(tree, weights, zoomed, matches) {
    tree.weigh(weights);
    this.tree = tree;
    this.weights = weights;
    this.zoomed = zoomed;
    this.matches = matches;
    this.area = element("graph");
    this.pixels = this.area.clientWidth;
    /** @type {Map<number, Place>} */
    this.places = new Map();
    /** @type {Place[][]} Each from left to right. */
    this.rows = [];
    /** @type {Map<number, HTMLElement>} */
    this.boxes = new Map();
    this.selected = zoomed;
    this.zoomedRow = tree.pathTo(zoomed).length;
    if (tree.total.has(zoomed)) this.layOut();
    this.draw();
  }

  /**
   * In a comparison both recordings get room, so what is gone still shows.
   * @param {number} call
   */
  size(call) {
    const { total } = this.tree;
    return this.weights.share(total, call) + this.weights.shareBefore(total, call);
  }

  layOut() {
    [0, ...this.tree.pathTo(this.zoomed)].forEach((call, row) => {
      this.rows.push([{ call, row, left: 0, width: this.pixels }]);
    });
    const scale = this.pixels / this.size(this.zoomed);
    for (let row = this.rows.length; ; ++row) {
      /** @type {Place[]} */
      const places = [];
      for (const caller of this.rows[row - 1]) {
        const calls = this.tree.children(caller.call);
        if (this.tree.isInverted) calls.sort((a, b) => this.size(b) - this.size(a));
        // Those too narrow to draw go last, so that they leave one gap and not hundreds.
        let left = caller.left;
        for (const call of calls) {
          const width = this.size(call) * scale;
          if (width < NARROWEST_PIXELS) continue;
          places.push({ call, row, left, width });
          left += width;
        }
      }
      if (places.length === 0) break;
      this.rows.push(places);
    }
    for (const place of this.rows.flat()) this.places.set(place.call, place);
  }

  /** @param {number} row */
  topOf(row) {
    return ROW * (this.tree.isInverted ? row : this.rows.length - 1 - row);
  }

  /** @param {number} call */
  colourOf(call) {
    const frame = this.tree.frame[call];
    if (this.matches[frame]) return colourOfKind("match");
    if (data.isComparison) return colourOfChange(this.weights.change(this.tree.total, call));
    return colourOfKind(data.frames[frame][2]);
  }

  /** @param {Place} place */
  makeBox({ call, row, left, width }) {
    const box = document.createElement("div");
    const frame = this.tree.frame[call];
    const [name, , , inlined] = data.frames[frame];
    box.id = `call-${call}`;
    if (width > 28) box.textContent = labelFor(name, (width - 5) / CHARACTER_PIXELS);
    box.className = inlined;
    box.classList.toggle("caller", row < this.zoomedRow);
    box.classList.toggle("match", Boolean(this.matches[frame]));
    box.setAttribute("role", "treeitem");
    box.setAttribute("aria-label", name);
    box.setAttribute("aria-level", String(row + 1));
    box.style.cssText = `left: ${left}px; top: ${this.topOf(row)}px; width: ${width}px;
                         --fill: ${this.colourOf(call)}`;
    this.boxes.set(call, box);
    return box;
  }

  draw() {
    const drawn = document.createDocumentFragment();
    const slivers = drawn.appendChild(document.createElementNS(SVG, "svg"));
    slivers.setAttribute("aria-hidden", "true");
    for (const places of this.rows) {
      /** @type {Map<string, string>} By colour. */
      const outlines = new Map();
      for (const place of places) {
        if (place.width >= NARROWEST_BOX_PIXELS) {
          drawn.appendChild(this.makeBox(place));
          continue;
        }
        const colour = this.colourOf(place.call);
        const width = (place.width > 2.5 ? place.width - 1 : 0.7 * place.width).toFixed(1);
        const corner = `${place.left.toFixed(1)} ${this.topOf(place.row)}`;
        const outline = `M${corner}h${width}v${ROW - 1}h-${width}z`;
        outlines.set(colour, (outlines.get(colour) || "") + outline);
      }
      for (const [colour, outline] of outlines) {
        const shape = slivers.appendChild(document.createElementNS(SVG, "path"));
        shape.setAttribute("d", outline);
        shape.style.fill = colour;
      }
    }
    this.area.replaceChildren(drawn);
    this.area.style.height = `${this.rows.length * ROW}px`;
    this.area.classList.toggle("inverted", this.tree.isInverted);
  }

  drawLegend() {
    const kinds = new Set([...this.places.keys()].map((c) => data.frames[this.tree.frame[c]][2]));
    const keys = data.isComparison
      ? [-LARGE_CHANGE, -1, 1, LARGE_CHANGE].map((change) => [
          `${change > 0 ? "+" : "−"}${Math.abs(change)}${change === LARGE_CHANGE ? " points" : ""}`,
          colourOfChange(change),
        ])
      : [...kinds].map((kind) => [kind, colourOfKind(kind)]);
    element("legend").replaceChildren(data.isComparison ? "Change in share:" : "");
    for (const [name, colour] of keys) {
      const key = element("legend").appendChild(document.createElement("span"));
      key.style.setProperty("--fill", colour);
      key.append(document.createElement("i"), name);
    }
  }

  /** Leaves the room on the screen to what lies beyond the zoomed call. */
  scrollToZoomed() {
    const view = element("view");
    const top = this.topOf(Math.max(this.zoomedRow - CALLERS_IN_VIEW, 0));
    const margins = view.scrollHeight - this.area.offsetHeight;
    view.scrollTop = this.tree.isInverted ? top : top + ROW + margins - view.clientHeight;
  }

  /**
   * Returns its box, unless it is not drawn.
   * @param {number} call
   */
  select(call) {
    const place = this.places.get(call);
    if (!place) return null;
    const previous = this.boxes.get(this.selected);
    if (previous) previous.removeAttribute("aria-selected");
    const box = this.boxes.get(call) || this.area.appendChild(this.makeBox(place));
    this.selected = call;
    box.setAttribute("aria-selected", "true");
    this.area.setAttribute("aria-activedescendant", box.id);
    return box;
  }

  /**
   * -1 if there is none.
   * @param {MouseEvent} event
   */
  callUnder(event) {
    const corner = this.area.getBoundingClientRect();
    const x = event.clientX - corner.left;
    const fromTop = Math.floor((event.clientY - corner.top) / ROW);
    const row = this.rows[this.tree.isInverted ? fromTop : this.rows.length - 1 - fromTop] || [];
    const place = row.find(({ left, width }) => left <= x && x < left + width);
    return place ? place.call : -1;
  }

  /**
   * -1 if there is none.
   * @param {number} step
   */
  besideSelected(step) {
    const place = this.places.get(this.selected);
    const next = place && this.rows[place.row][this.rows[place.row].indexOf(place) + step];
    return next ? next.call : -1;
  }

  /**
   * The widest callee, or else the caller. -1 if there is none.
   * @param {boolean} isUp
   */
  overOrUnderSelected(isUp) {
    if (isUp === this.tree.isInverted) return this.tree.parent[this.selected];
    const drawn = this.tree.children(this.selected).filter((call) => this.places.has(call));
    return drawn.length > 0 ? drawn.sort((a, b) => this.size(b) - this.size(a))[0] : -1;
  }

  /**
   * The calls of these frames, at any zoom.
   * @param {(frame: number) => boolean} isWanted
   */
  callsOf(isWanted) {
    const { frame, total, size } = this.tree;
    const calls = [];
    for (let call = 1; call < size; ++call) {
      if (isWanted(frame[call]) && total.has(call)) calls.push(call);
    }
    return calls;
  }

  /**
   * The widest zoom at which this call has room for its name.
   * @param {number} call
   */
  zoomToShow(call) {
    const place = this.places.get(call);
    if (place && place.width >= NARROWEST_BOX_PIXELS) return this.zoomed;
    const path = [0, ...this.tree.pathTo(call)];
    return path.find((caller) => this.size(call) >= 0.05 * this.size(caller)) || 0;
  }
}
