// @ts-check
/* exported data, ALL, percent, Stacks, Weights, Tree */
"use strict";

// The profile, and the sums over it. There may be millions of calls, so they are rows of arrays.

/**
 * What ../html.cc writes.
 * - A frame is its name, its file, its kind, and "inlined" or "".
 * - `stacks` has, for each stack: how many frames it shares with the one before, how many follow,
 *   and those frames. Stacks are in the order of their names, and start with a thread's name.
 * - A part is six numbers: stack, thread, sort, is of the earlier profile, samples and weight. The
 *   sorts are a processor's samples, time spent running, and time spent waiting.
 * @typedef {{label: string, text: string, alarm: string, remarks: number}} Account
 * @typedef {{name: string, unit: string, headline: string, accounts: Account[]}} View
 * @typedef {{name: string, pid: number, tid: number}} Thread
 * @typedef {{isComparison: boolean, views: View[], firstView: string,
 *            frames: string[][], threads: Thread[], stacks: number[], parts: number[]}} Data
 */

/** @type {Data} */
const data = JSON.parse(String(/** @type {Node} */ (document.getElementById("data")).textContent));
/** The frame at the root of each tree. */
const ALL = data.frames.push(["all", "", "thread", ""]) - 1;

/** @param {number} part @param {number} whole */
const percent = (part, whole) => (whole > 0 ? (100 * part) / whole : 0);

/** The frames of stack `s` are those from `starts[s]` up to `starts[s + 1]`. */
class Stacks {
  /** @param {number[]} packed */
  constructor(packed) {
    const starts = [0];
    for (let at = 0; at < packed.length; at += 2 + packed[at + 1]) {
      starts.push(starts[starts.length - 1] + packed[at] + packed[at + 1]);
    }
    this.count = starts.length - 1;
    this.starts = Int32Array.from(starts);
    this.frames = new Int32Array(starts[this.count]);
    for (let stack = 0, at = 0, to = 0; stack < this.count; ++stack) {
      for (let i = 0; i < packed[at]; ++i) this.frames[to++] = this.frames[starts[stack - 1] + i];
      for (let i = 0; i < packed[at + 1]; ++i) this.frames[to++] = packed[at + 2 + i];
      at += 2 + packed[at + 1];
    }
  }
}

/** Something of each stack, call or function: its count now, and in the earlier profile. */
class Counts {
  /** @param {number} length */
  constructor(length) {
    this.now = new Float64Array(length);
    this.before = new Float64Array(length);
  }

  /** @param {number} index @param {Counts} source @param {number} from */
  add(index, source, from) {
    this.now[index] += source.now[from];
    this.before[index] += source.before[from];
  }

  /** @param {number} index */
  has(index) {
    return this.now[index] + this.before[index] > 0;
  }
}

/** What each stack counts in one view, of some threads. */
class Weights extends Counts {
  /** @param {Stacks} stacks @param {View} view @param {boolean[]} takesThread */
  constructor(stacks, view, takesThread) {
    super(stacks.count);
    this.stacks = stacks;
    this.view = view;
    const parts = data.parts;
    const column = view.unit === "sample" ? 4 : 5;
    const takes = [view.name === "cpu", view.name === "wall", view.name !== "cpu"];
    for (let at = 0; at < parts.length; at += 6) {
      if (!takesThread[parts[at + 1]] || !takes[parts[at + 2]]) continue;
      (parts[at + 3] ? this.before : this.now)[parts[at]] += parts[at + column];
    }
    this.whole = this.now.reduce((sum, count) => sum + count, 0);
    this.wholeBefore = this.before.reduce((sum, count) => sum + count, 0);
  }

  /** @param {Counts} counts @param {number} index */
  share(counts, index) {
    return percent(counts.now[index], this.whole);
  }

  /** @param {Counts} counts @param {number} index */
  shareBefore(counts, index) {
    return percent(counts.before[index], this.wholeBefore);
  }

  /**
   * In points.
   * @param {Counts} counts @param {number} index
   */
  change(counts, index) {
    return this.share(counts, index) - this.shareBefore(counts, index);
  }

  /** By frame. A recursive function counts once for each stack. */
  ofFunctions() {
    const { frames, starts, count } = this.stacks;
    const self = new Counts(ALL + 1);
    const total = new Counts(ALL + 1);
    const countedFor = new Int32Array(ALL + 1).fill(-1);
    for (let stack = 0; stack < count; ++stack) {
      if (!this.has(stack)) continue;
      self.add(frames[starts[stack + 1] - 1], this, stack);
      for (let at = starts[stack]; at < starts[stack + 1]; ++at) {
        if (countedFor[frames[at]] !== stack) total.add(frames[at], this, stack);
        countedFor[frames[at]] = stack;
      }
    }
    return { self, total };
  }

  /**
   * By frame: the stacks in which it lies next to `frame`.
   * @param {number} frame @param {number} step -1 for callers, and 1 for callees.
   */
  ofNeighbours(frame, step) {
    const { frames, starts, count } = this.stacks;
    const neighbours = new Counts(ALL + 1);
    const countedFor = new Int32Array(ALL + 1).fill(-1);
    for (let stack = 0; stack < count; ++stack) {
      for (let at = starts[stack] + 1; at < starts[stack + 1]; ++at) {
        if (frames[step < 0 ? at : at - 1] !== frame) continue;
        const other = frames[step < 0 ? at - 1 : at];
        if (countedFor[other] !== stack) neighbours.add(other, this, stack);
        countedFor[other] = stack;
      }
    }
    return neighbours;
  }

  /**
   * One count, of the stacks that have any of these frames.
   * @param {boolean[]} matches
   */
  ofMatches(matches) {
    const { frames, starts, count } = this.stacks;
    const matched = new Counts(1);
    for (let stack = 0; stack < count; ++stack) {
      let at = starts[stack];
      while (at < starts[stack + 1] && !matches[frames[at]]) ++at;
      if (at < starts[stack + 1]) matched.add(0, this, stack);
    }
    return matched;
  }
}

/**
 * A call is an index. The root is 0, and the calls under `c` are those from `c + 1` up to `end[c]`.
 * The first row of an inverted tree is where the samples fell, with the callers under it.
 */
class Tree {
  /** @param {Stacks} stacks @param {boolean} isInverted */
  constructor({ frames, starts, count }, isInverted) {
    /** @param {number} stack */
    const depthOf = (stack) => starts[stack + 1] - starts[stack];
    /** @param {number} stack @param {number} depth */
    const frameAt = (stack, depth) =>
      frames[isInverted ? starts[stack + 1] - 1 - depth : starts[stack] + depth];
    /** @param {number} a @param {number} b */
    const sharedBy = (a, b) => {
      const most = Math.min(depthOf(a), depthOf(b));
      let depth = 0;
      while (depth < most && frameAt(a, depth) === frameAt(b, depth)) ++depth;
      return depth;
    };
    const order = Array.from({ length: count }, (_, stack) => stack);
    if (isInverted) {
      order.sort((a, b) => {
        const depth = sharedBy(a, b);
        if (depth === depthOf(a) || depth === depthOf(b)) return depthOf(a) - depthOf(b);
        return frameAt(a, depth) - frameAt(b, depth);
      });
    }
    const shared = order.map((stack, i) => (i > 0 ? sharedBy(stack, order[i - 1]) : 0));

    this.isInverted = isInverted;
    this.size = 1 + frames.length - shared.reduce((sum, depth) => sum + depth, 0);
    this.frame = new Int32Array(this.size).fill(ALL);
    this.parent = new Int32Array(this.size).fill(-1);
    this.end = new Int32Array(this.size);
    this.callOfStack = new Int32Array(count);
    const path = [0];
    for (let i = 0, call = 1; i < count; ++i) {
      for (let depth = shared[i]; depth < depthOf(order[i]); ++depth, ++call) {
        this.frame[call] = frameAt(order[i], depth);
        this.parent[call] = path[depth];
        path[depth + 1] = call;
      }
      this.callOfStack[order[i]] = path[depthOf(order[i])];
    }
    for (let call = this.size - 1; call >= 0; --call) {
      this.end[call] = this.end[call] || call + 1;
      if (call > 0 && !this.end[this.parent[call]]) this.end[this.parent[call]] = this.end[call];
    }
    this.total = new Counts(this.size);
    /** @type {Weights | null} */
    this.weights = null;
  }

  /** @param {Weights} weights */
  weigh(weights) {
    if (weights === this.weights) return;
    this.weights = weights;
    const total = this.total;
    total.now.fill(0);
    total.before.fill(0);
    this.callOfStack.forEach((call, stack) => total.add(call, weights, stack));
    for (let call = this.size - 1; call > 0; --call) total.add(this.parent[call], total, call);
  }

  /**
   * Those that count anything.
   * @param {number} call
   */
  children(call) {
    const children = [];
    for (let child = call + 1; child < this.end[call]; child = this.end[child]) {
      if (this.total.has(child)) children.push(child);
    }
    return children;
  }

  /**
   * One count, of the stacks that end here.
   * @param {number} call
   */
  self(call) {
    const self = new Counts(1);
    self.add(0, this.total, call);
    for (const child of this.children(call)) {
      self.now[0] -= this.total.now[child];
      self.before[0] -= this.total.before[child];
    }
    return self;
  }

  /**
   * The calls that lead from the root to this one, with it and without the root.
   * @param {number} call
   */
  pathTo(call) {
    const path = [];
    for (; call > 0; call = this.parent[call]) path.push(call);
    return path.reverse();
  }

  /**
   * The call that these frames lead to, as far as they do.
   * @param {number[]} frames
   */
  follow(frames) {
    let call = 0;
    for (const frame of frames) {
      const next = this.children(call).find((child) => this.frame[child] === frame);
      if (next === undefined) break;
      call = next;
    }
    return call;
  }
}
