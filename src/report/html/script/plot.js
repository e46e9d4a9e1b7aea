// Draws a span of a series as SVG.

import { axis } from "./axis.js";
import { grouped, isWorse, page } from "./data.js";
import { shape } from "./dom.js";
import { verticalScale } from "./scale.js";
import { COLOURS, placeOf } from "./series.js";
import { day, short, sizeOf } from "./words.js";

/** @import {Span} from "./axis.js" */
/** @import {Move} from "./data.js" */
/** @import {Series, Stop} from "./series.js" */

const LETTER_WIDTH = 7;
const LABEL_WIDTH = 84;
const MOST_ERAS = 50;
/** Two dots that are this many pixels apart leave no gap. */
const TOUCHING = 2;

export class Plot {
  /**
   * A small plot has no eras, dates or labels, and marks only the move that it is of.
   * @param {Series} series @param {Span} span @param {Element} box Gives its size. @param {Move} [onlyMove]
   */
  constructor(series, span, box, onlyMove) {
    this.series = series;
    this.span = span;
    this.onlyMove = onlyMove;
    this.stops = series.within(span);
    this.rows = onlyMove ? [] : series.rows.filter(({ commit }) => axis.places[commit] >= span.from && axis.places[commit] <= span.to);
    const points = this.stops.map((stop) => stop.point).filter((point) => point !== undefined);
    this.scale = points.length > 0 ? verticalScale(points, series.metric.unit, axis.scale, onlyMove ? 3 : 4) : undefined;
    this.width = box.clientWidth;
    this.height = box.clientHeight;
    const longestTick = Math.max(0, ...(this.scale?.ticks ?? []).map(({ text }) => text.length));
    // Large plots share one margin wherever their ticks fit it, so that a commit lies at one place in all.
    this.left = Math.max(onlyMove ? 0 : 68, longestTick * LETTER_WIDTH + 5);
    this.right = this.width - 6;
    this.top = onlyMove ? 6 : 20;
    this.bottom = this.height - (onlyMove ? 6 : 36);
  }

  /** @param {number} place */
  x(place) {
    return this.left + ((place - this.span.from) / (this.span.to - this.span.from)) * (this.right - this.left);
  }

  /** @param {number} pixel */
  placeAt(pixel) {
    return this.span.from + ((this.clipped(pixel) - this.left) / (this.right - this.left)) * (this.span.to - this.span.from);
  }

  /** @param {number} pixel */
  clipped(pixel) {
    return Math.min(this.right, Math.max(this.left, pixel));
  }

  /** A failed stop lies on the axis. @param {number | undefined} value */
  y(value) {
    if (value === undefined || !this.scale) return this.bottom;
    // The figures keep clear of the eras' names and of the failures.
    const [top, bottom] = this.onlyMove ? [this.top, this.bottom] : [this.top + 12, this.bottom - 8];
    return bottom - this.scale.share(value) * (bottom - top);
  }

  /** @param {number} pixel */
  holds(pixel) {
    return pixel >= this.left && pixel <= this.right;
  }

  /** @param {string} name @param {number} from @param {number} to */
  band(name, from, to) {
    const [left, right] = [this.clipped(Math.min(from, to)), this.clipped(Math.max(from, to))];
    return shape("rect", { class: name, x: left, width: right - left, y: this.top, height: this.bottom - this.top });
  }

  /** @param {string} name @param {number} pixel */
  rule(name, pixel) {
    return shape("line", { class: name, x1: pixel, x2: pixel, y1: this.top, y2: this.bottom });
  }

  draw() {
    const marks = [this.grid(), this.seams(), this.moves(), this.dots(), this.failures(), this.crashes()];
    if (!this.onlyMove) marks.unshift(this.eras(), this.commitLabels());
    return shape("svg", { width: this.width, height: this.height, "aria-hidden": "true" }, ...marks);
  }

  grid() {
    const lines = (this.scale?.ticks ?? []).flatMap(({ value, text }) => [
      shape("line", { x1: this.left, x2: this.right, y1: this.y(value), y2: this.y(value) }),
      shape("text", { class: "tick", x: this.left - 6, y: this.y(value) + 4 }, text),
    ]);
    return shape("g", { class: "grid" }, ...lines);
  }

  /** Names the model's file format wherever the span has several. */
  eras() {
    const group = shape("g", { class: "eras" });
    const { rows } = this;
    const starts = [...rows.keys()].filter((index) => index === 0 || rows[index].format !== rows[index - 1].format);
    if (starts.length < 2 || starts.length > MOST_ERAS) return group;
    const pixelOf = (/** @type {number} */ index) => this.x(axis.places[rows[index].commit]);
    const borders = starts.map((start) => (start === 0 ? this.left : (pixelOf(start - 1) + pixelOf(start)) / 2));
    for (const [index, start] of starts.entries()) {
      const row = rows[start];
      const [from, to] = [borders[index], borders[index + 1] ?? this.right];
      if (index % 2 === 1) group.append(this.band("era", from, to));
      if (row.format !== "unknown" && row.format.length * LETTER_WIDTH < to - from) {
        group.append(shape("text", { x: from + 4, y: this.top + 11 }, row.format));
      }
    }
    return group;
  }

  commitLabels() {
    const group = shape("g", { class: "commits" }, shape("line", { x1: this.left, x2: this.right, y1: this.bottom, y2: this.bottom }));
    const gap = this.width < 600 ? LABEL_WIDTH : 1.5 * LABEL_WIDTH;
    let free = 0;
    for (const row of this.rows) {
      const pixel = this.x(axis.places[row.commit]);
      if (pixel < free || pixel > this.width - LABEL_WIDTH / 2) continue;
      free = pixel + gap;
      const commit = page.commits[row.commit];
      const name = short(commit).length > 12 ? `${short(commit).slice(0, 11)}…` : short(commit);
      group.append(
        shape("line", { x1: pixel, x2: pixel, y1: this.bottom, y2: this.bottom + 4 }),
        shape("text", { x: pixel, y: this.bottom + 17 }, name),
        shape("text", { x: pixel, y: this.bottom + 31 }, day(commit.date)),
      );
    }
    return group;
  }

  seams() {
    const pixels = this.series.seams.map(({ from, to }) => Math.round(this.x((axis.places[from] + axis.places[to]) / 2)));
    return shape("g", {}, ...[...new Set(pixels)].filter((pixel) => this.holds(pixel)).map((pixel) => this.rule("seam", pixel)));
  }

  /** A band covers the commits that could have made a move. */
  moves() {
    const group = shape("g", {});
    /** @type {Span[]} */
    const labels = [];
    for (const move of this.onlyMove ? [this.onlyMove] : this.series.moves) {
      const to = this.x(axis.places[move.to]);
      const from = Number.isNaN(axis.places[move.from]) ? to : this.x(axis.places[move.from]);
      if (to < this.left || from > this.right) continue;
      const mark = shape("g", { class: `mark ${move.kind} ${isWorse(move) ? "worse" : "better"}` }, this.band("range", from, to));
      if (move.kind === "slope") mark.append(this.slope(move, from, to));
      else if (this.holds(to)) mark.append(this.rule("step", to));
      const half = (sizeOf(move).length * (LETTER_WIDTH + 1)) / 2;
      const centre = Math.min((this.clipped(from) + this.clipped(to)) / 2, this.width - half);
      if (!this.onlyMove && labels.every((label) => label.to < centre - half || label.from > centre + half)) {
        labels.push({ from: centre - half, to: centre + half });
        mark.append(shape("text", { x: centre, y: this.top - 6 }, sizeOf(move)));
      }
      group.append(mark);
    }
    return group;
  }

  /** @param {Move} move @param {number} from @param {number} to */
  slope(move, from, to) {
    const level = (/** @type {number} */ pixel) => move.before + ((move.after - move.before) * (pixel - from)) / (to - from || 1);
    const [x1, x2] = [this.clipped(from), this.clipped(to)];
    return shape("line", { x1, x2, y1: this.y(level(x1)), y2: this.y(level(x2)) });
  }

  dots() {
    const room = (this.right - this.left) / this.stops.length;
    const radius = Math.min(this.onlyMove ? 2.5 : 3.5, Math.max(1.2, room / 2.5));
    const group = shape("g", {});
    const measured = this.stops.filter((stop) => stop.point);
    for (const [colour, stops] of grouped(measured, (stop) => stop.colour % COLOURS)) {
      if (room >= 1) group.append(shape("path", { class: `spread colour-${colour}`, d: stops.map((stop) => this.bar(stop)).join("") }));
      group.append(shape("path", { class: `dots colour-${colour}`, "stroke-width": 2 * radius, d: this.dotPath(stops) }));
    }
    // The paper's colour on top of a dot makes a ring of it.
    const scaled = measured.filter((stop) => stop.point?.[4] !== null);
    if (room >= 4) group.append(shape("path", { class: "dots scaled", "stroke-width": 1.1 * radius, d: this.dotPath(scaled) }));
    return group;
  }

  /** @param {Stop} stop */
  bar(stop) {
    return `M${Math.round(this.x(placeOf(stop)))} ${this.y(stop.point?.[2])}V${this.y(stop.point?.[3])}`;
  }

  /** Dots that touch within a column of pixels become one stroke, which keeps a long history quick. @param {Stop[]} stops */
  dotPath(stops) {
    let path = "";
    for (const [x, column] of grouped(stops, (stop) => Math.round(this.x(placeOf(stop))))) {
      const heights = Int16Array.from(column, (stop) => Math.round(this.y(stop.point?.[1]))).sort();
      let start = heights[0];
      for (let index = 0; index < heights.length; index++) {
        if (heights[index + 1] - heights[index] <= TOUCHING) continue;
        path += `M${x} ${start}V${heights[index]}`;
        start = heights[index + 1];
      }
    }
    return path;
  }

  failures() {
    const pixels = new Set(this.stops.filter((stop) => !stop.point).map((stop) => Math.round(this.x(placeOf(stop)))));
    return shape("path", { class: "failures", d: [...pixels].map((x) => `M${x - 4} ${this.bottom - 4}l8 8m0 -8l-8 8`).join("") });
  }

  crashes() {
    const pixels = new Set(this.stops.filter((stop) => stop.row.crashes).map((stop) => Math.round(this.x(placeOf(stop)))));
    return shape("path", { class: "crashes", d: [...pixels].map((x) => `M${x - 4} ${this.bottom}l4 -7l4 7z`).join("") });
  }

  /** @param {Stop} stop */
  pick(stop) {
    const [cx, cy] = [this.x(placeOf(stop)), this.y(stop.point?.[1])];
    return shape("g", { class: "picked" }, this.holds(cx) && this.rule("", cx), this.holds(cx) && shape("circle", { cx, cy, r: 7 }));
  }
}

/** Calls `draw` whenever `box` comes near the screen, and gives a function that draws it again if it is there.
 * A long page has many charts, and drawing them all at each zoom would be slow.
 * @param {Element} box @param {() => void} draw */
export function drawWhenInSight(box, draw) {
  let isInSight = false;
  const redraw = () => {
    if (isInSight && box.clientWidth > 0) draw();
  };
  const follow = (/** @type {IntersectionObserverEntry[]} */ changes) => {
    isInSight = changes[changes.length - 1].isIntersecting;
    redraw();
  };
  new IntersectionObserver(follow, { rootMargin: "600px" }).observe(box);
  new ResizeObserver(redraw).observe(box);
  return redraw;
}
