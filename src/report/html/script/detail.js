// What is said of one commit in a chart: in the tooltip, and in the panel below the chart.

import { isWorse, page } from "./data.js";
import { commitLink, dotted, element, pullLink, quiet, rangeLink, shape } from "./dom.js";
import { amounts, counted, day, figure, short, sizeOf, speeds } from "./words.js";

/** @import {Metric, Move} from "./data.js" */
/** @import {Series, Stop} from "./series.js" */

/** @param {Metric} metric @param {Stop} stop */
function figuresAt(metric, { row, point }) {
  if (!point) return row.status;
  const [, median, low, high, unscaled] = point;
  const spread = row.runs > 1 ? `median of ${row.runs} runs, ${amounts(metric.unit, [low, high], " to ")}` : counted(row.runs, "run");
  const parts = [`${metric.title} ${amounts(metric.unit, [median])}`, speeds(metric, [median]), spread];
  if (unscaled !== null) {
    const where = row.shard ? `in ${row.shard}` : "at another time";
    parts.push(`scaled by ${figure(median / unscaled)}: measured as ${amounts(metric.unit, [unscaled])} ${where}`);
  }
  return parts.filter(Boolean).join(" · ");
}

/** @param {Series} series @param {Stop} stop */
export function tipText(series, stop) {
  const commit = page.commits[stop.row.commit];
  return [`${short(commit)} ${day(commit.date)}`, commit.subject, figuresAt(series.metric, stop), stop.row.crashes].filter(Boolean).join("\n");
}

/** @param {[ms: number, kb: number][]} trace */
function memoryTrace(trace) {
  const end = trace[trace.length - 1][0] || 1;
  const peak = Math.max(1, ...trace.map(([, kb]) => kb));
  const points = trace.map(([ms, kb]) => `${(300 * ms) / end},${39 - (38 * kb) / peak}`).join(" ");
  const drawing = shape("svg", { class: "trace", viewBox: "0 0 300 40", "aria-hidden": "true" }, shape("polyline", { points: `0,39 ${points}` }));
  return [quiet(`Memory during one run: up to ${amounts("KiB", [peak])}, over ${amounts("ms", [end])}`), drawing];
}

/** @param {Move} move */
function moveLine(move) {
  const tone = isWorse(move) ? "worse" : "better";
  const how = { step: "A step in ", slope: "A slope over ", bisect: "A bisect found it in ", comparison: "", unlike: "" }[move.kind];
  return element("p", {}, element("strong", { className: tone }, `${sizeOf(move)}, ${tone}. `), how, rangeLink(move));
}

/** @param {number} setup */
export function setupList(setup) {
  const parts = page.setups[setup].flatMap(({ name, value }) => [element("dt", {}, name), element("dd", {}, value)]);
  return element("dl", { className: "setup" }, ...parts);
}

/** @param {Series} series @param {number} index */
export function detailOf(series, index) {
  const stop = series.stops[index];
  const { row, stretch } = stop;
  const commit = page.commits[row.commit];
  const isAtSeam = stretch !== undefined && stretch.follows !== null && stretch.points[0] === stop.point;
  return [
    element("p", {}, commitLink(row.commit), " ", element("strong", {}, commit.subject)),
    element("p", { className: "figures" }, figuresAt(series.metric, stop)),
    ...series.moves.filter((move) => series.indexOfMove(move) === index).map(moveLine),
    isAtSeam && element("p", {}, `A seam: the figures before it do not compare with this one. What differs: ${stretch.difference}`),
    row.crashes && element("p", { className: "worse" }, `It ${row.crashes}`),
    row.note && element("p", {}, row.note),
    quiet(...dotted(commit.author, day(commit.date), pullLink(row.commit))),
    setupList(row.setup),
    ...(row.rss ? memoryTrace(row.rss) : []),
  ];
}
