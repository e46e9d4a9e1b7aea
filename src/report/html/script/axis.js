// The axis of commits that all charts share, and the part of it that is in view.

import { firstIndex, page } from "./data.js";

/** @typedef {{from: number, to: number}} Span */

const HOUR = 3600;
const charted = page.commits.slice(0, page.chartedCommits);

export const hasDates = charted.every((commit) => commit.date !== undefined);

/** Where a commit that only a bisect measured lies between its charted neighbours, or `NaN` if it has none on a side.
 * @param {number} position @param {number[]} places */
function placeBetween(position, places) {
  const next = firstIndex(charted, (commit) => commit.position >= position);
  if (next === 0 || next === charted.length) return Number.NaN;
  const share = (position - charted[next - 1].position) / (charted[next].position - charted[next - 1].position);
  return places[next - 1] + share * (places[next] - places[next - 1]);
}

/** A charted commit itself, or else its charted neighbour. @param {number} commit @param {"before" | "after"} side */
export function chartedIndex(commit, side) {
  if (commit < charted.length) return commit;
  const next = firstIndex(charted, ({ position }) => position >= page.commits[commit].position);
  return side === "before" ? Math.max(0, next - 1) : Math.min(charted.length - 1, next);
}

/** @param {boolean} byDate */
function placesOfCommits(byDate) {
  // A rebased commit may be dated before its parent. It stays in its order.
  let latest = -Infinity;
  const places = charted.map((commit, index) => {
    latest = Math.max(latest, commit.date ?? 0);
    return byDate ? latest : index;
  });
  return places.concat(page.commits.slice(charted.length).map((commit) => placeBetween(commit.position, places)));
}

class Axis {
  byDate = false;
  /** @type {"fitted" | "zero" | "log"} */
  scale = "fitted";
  /** The place of each commit, by its number. */
  places = placesOfCommits(false);
  span = this.whole;
  /** Is called when the charts must be drawn again. */
  onchange = () => {};

  get leastWidth() {
    return this.byDate ? HOUR : 2;
  }

  get whole() {
    return this.spanOf(0, charted.length - 1);
  }

  /** The span between two charted commits, with a margin. @param {number} first @param {number} last @returns {Span} */
  spanOf(first, last) {
    const margin = Math.max((this.places[last] - this.places[first]) / 100, this.leastWidth / 4);
    return { from: this.places[first] - margin, to: this.places[last] + margin };
  }

  /** The span nearest to the one asked for that lies within the history. @param {Span} span @returns {Span} */
  fitted({ from, to }) {
    const whole = this.whole;
    const width = Math.min(Math.max(to - from, this.leastWidth), whole.to - whole.from);
    const start = Math.min(Math.max((from + to - width) / 2, whole.from), whole.to - width);
    return { from: start, to: start + width };
  }

  /** @param {Span} span */
  show(span) {
    this.span = this.fitted(span);
    this.onchange();
  }

  /** @param {number} factor @param {number} centre */
  zoom(factor, centre) {
    const half = ((this.span.to - this.span.from) * factor) / 2;
    this.show({ from: centre - half, to: centre + half });
  }

  /** @param {number} place */
  shows(place) {
    return place >= this.span.from && place <= this.span.to;
  }

  /** @param {boolean} byDate */
  orderBy(byDate) {
    this.byDate = byDate;
    this.places = placesOfCommits(byDate);
    this.show(this.whole);
  }
}

export const axis = new Axis();
