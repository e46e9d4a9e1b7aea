// All that one chart holds, in the order of the history.

import { axis, chartedIndex } from "./axis.js";
import { chartOfMetric, firstIndex, grouped, page } from "./data.js";
import { movesOfMetric } from "./entries.js";

/** @import {Span} from "./axis.js" */
/** @import {Chart, Move, Point, Row, Stretch} from "./data.js" */

/**
 * A row that can be picked. A failed one has no point.
 * @typedef {{row: Row, point?: Point, stretch?: Stretch, colour: number}} Stop
 */

export const COLOURS = 4;
/** How many charted commits are shown on each side of a change. */
const CONTEXT = 30;
/** A move this many times as large as another makes the other hard to see. */
const DWARFING = 3;
const rowsOfCell = grouped(page.rows.filter((row) => row.isCharted), (row) => row.cell);

/** @param {Stop} stop */
export const placeOf = (stop) => axis.places[stop.row.commit];

/** A number for each stretch. It goes on across a seam, and is new for a stretch that runs beside another.
 * @param {Stretch[]} stretches */
function coloursOf(stretches) {
  /** @type {Map<?number, number>} The colour of each stretch's last row. */
  const colourEndingAt = new Map();
  let count = 0;
  return stretches.map(({ points, follows }) => {
    const colour = colourEndingAt.get(follows) ?? count++;
    colourEndingAt.set(points[points.length - 1][0], colour);
    return colour;
  });
}

export class Series {
  /** @param {Chart} chart */
  constructor(chart) {
    this.chart = chart;
    this.metric = page.metrics[chart.metric];
    this.colours = coloursOf(chart.stretches);
    /** @type {Stop[]} */
    const measured = chart.stretches.flatMap((stretch, index) =>
      stretch.points.map((point) => ({ row: page.rows[point[0]], point, stretch, colour: this.colours[index] })),
    );
    /** All charted rows of its cell, with this metric or without. */
    this.rows = rowsOfCell.get(this.metric.cell) ?? [];
    const failed = this.rows.filter((row) => row.status !== "ok").map((row) => ({ row, colour: 0 }));
    this.stops = measured.concat(failed).sort((a, b) => a.row.commit - b.row.commit);
    this.moves = (movesOfMetric.get(chart.metric) ?? []).filter((move) => !Number.isNaN(axis.places[move.to]));
    this.seams = chart.stretches.flatMap(({ points, follows }) =>
      follows === null ? [] : [{ from: page.rows[follows].commit, to: page.rows[points[0][0]].commit }],
    );
  }

  /** The index of the first stop at `place` or after it. @param {number} place */
  indexFrom(place) {
    return firstIndex(this.stops, (stop) => placeOf(stop) >= place);
  }

  /** @param {Span} span */
  within({ from, to }) {
    return this.stops.slice(this.indexFrom(from), firstIndex(this.stops, (stop) => placeOf(stop) > to));
  }

  /** @param {number} place */
  indexNear(place) {
    const next = Math.min(this.indexFrom(place), this.stops.length - 1);
    const isPreviousNearer = next > 0 && place - placeOf(this.stops[next - 1]) < placeOf(this.stops[next]) - place;
    return isPreviousNearer ? next - 1 : next;
  }

  /** The index of the first stop that shows a move. @param {Move} move */
  indexOfMove(move) {
    const commit = chartedIndex(move.to, "after");
    const index = firstIndex(this.stops, ({ row }) => row.commit >= commit);
    return Math.min(index, this.stops.length - 1);
  }

  /** The span that shows a move best. It stops at seams, and at moves that would dwarf it. @param {Move} move */
  spanAround(move) {
    const height = (/** @type {Move} */ { before, after }) => Math.abs(after - before);
    const borders = [...this.seams, ...this.moves.filter((other) => height(other) > DWARFING * height(move))];
    let first = Math.max(0, chartedIndex(move.from, "before") - CONTEXT);
    let last = Math.min(page.chartedCommits - 1, chartedIndex(move.to, "after") + CONTEXT);
    for (const border of borders) {
      const [from, to] = [chartedIndex(border.from, "before"), chartedIndex(border.to, "after")];
      // A commit at a seam may have been measured in both setups.
      const overlap = Number(from === to);
      if (to + overlap <= chartedIndex(move.from, "before")) first = Math.max(first, to + overlap);
      if (from - overlap >= chartedIndex(move.to, "after")) last = Math.min(last, from - overlap);
    }
    return axis.fitted(axis.spanOf(first, last));
  }

  /** Whether a level of `move` rests on a figure that was put on another's scale. @param {Move} move */
  isScaledAt(move) {
    const stops = this.within({ from: axis.places[move.from], to: axis.places[move.to] });
    return move.kind !== "bisect" && stops.some(({ point }) => point !== undefined && point[4] !== null);
  }
}

/** @type {Map<number, Series>} */
const madeSeries = new Map();

/** The series of a metric, if it has a chart. @param {number} metric */
export function seriesOf(metric) {
  const chart = chartOfMetric.get(metric);
  if (chart && !madeSeries.has(metric)) madeSeries.set(metric, new Series(chart));
  return madeSeries.get(metric);
}
