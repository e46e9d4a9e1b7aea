// The vertical scale of a chart, and its round ticks.

import { readableUnit } from "./words.js";

/** @import {Point} from "./data.js" */

/** A scale spans at least this share of its figures, so that a flat line looks flat. */
const LEAST_SPAN = 0.1;
const tickText = new Intl.NumberFormat("en", { maximumSignificantDigits: 6 }).format;
const compactTickText = new Intl.NumberFormat("en", { maximumSignificantDigits: 4, notation: "compact" }).format;

/** The multiples of 1, 2 or 5 times a power of ten, of which about `count` lie in a range.
 * @param {number} low @param {number} high @param {number} count */
function roundTicks(low, high, count) {
  const rough = (high - low) / count;
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * ([1, 2, 5].find((factor) => factor * power * 1.5 >= rough) ?? 10);
  const first = Math.ceil(low / step);
  return Array.from({ length: Math.floor(high / step) - first + 1 }, (_, index) => (first + index) * step + 0);
}

/** @param {number} low @param {number} high @param {number} count */
function logTicks(low, high, count) {
  if (high / low < 10) return roundTicks(low, high, count);
  const ticks = [];
  const factors = high / low > 50 ? [1] : [1, 2, 5];
  const stride = Math.ceil(Math.log10(high / low) / (count + 1));
  for (let power = Math.floor(Math.log10(low)); 10 ** power <= high; power += stride) {
    ticks.push(...factors.map((factor) => factor * 10 ** power));
  }
  return ticks.filter((tick) => tick >= low && tick <= high);
}

/** The range that holds every median. Single runs widen it only a little, so that a wild one cannot flatten the chart.
 * @param {Point[]} points */
function rangeOf(points) {
  const medians = { low: Infinity, high: -Infinity };
  const runs = { low: Infinity, high: -Infinity };
  for (const [, median, low, high] of points) {
    medians.low = Math.min(medians.low, median);
    medians.high = Math.max(medians.high, median);
    runs.low = Math.min(runs.low, low);
    runs.high = Math.max(runs.high, high);
  }
  const least = LEAST_SPAN * Math.max(Math.abs(medians.low), Math.abs(medians.high)) || 1;
  const reach = Math.max(medians.high - medians.low, least) / 3;
  const [low, high] = [Math.max(runs.low, medians.low - reach), Math.min(runs.high, medians.high + reach)];
  return { low, high, lack: Math.max(0, least - (high - low)) };
}

/**
 * `share` places a figure between 0 at the bottom and 1 at the top.
 * @param {Point[]} points There is at least one. @param {string} unit @param {"fitted" | "zero" | "log"} kind @param {number} count
 */
export function verticalScale(points, unit, kind, count) {
  const range = rangeOf(points);
  const isLog = kind === "log" && range.low > 0;
  const margin = range.lack / 2 + (range.high - range.low) * 0.06;
  let [low, high] = [range.low - margin, range.high + margin];
  if (isLog) [low, high] = [range.low / 1.1, range.high * 1.1];
  else if (kind === "zero") [low, high] = [Math.min(low, 0), Math.max(high, 0)];
  if (range.low >= 0) low = Math.max(low, 0);

  const { name, size } = readableUnit(unit, Math.max(Math.abs(low), Math.abs(high)));
  const write = Math.max(Math.abs(low), Math.abs(high)) / size >= 1e6 ? compactTickText : tickText;
  const ticks = (isLog ? logTicks : roundTicks)(low / size, high / size, count);
  const warp = isLog ? Math.log : Number;
  return {
    ticks: ticks.map((tick) => ({ value: tick * size, text: `${write(tick)} ${name}`.trimEnd() })),
    share: (/** @type {number} */ value) => Math.min(1, Math.max(0, (warp(value) - warp(low)) / (warp(high) - warp(low)))),
  };
}
