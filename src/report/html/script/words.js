// How figures, changes and commits are written.

import { page } from "./data.js";

/** @import {Commit, Metric, Move} from "./data.js" */

const PER_TOKEN = ["token_ms", "prompt_token_ms", "tpot_ms"];
const significant = new Intl.NumberFormat("en", { maximumSignificantDigits: 4 }).format;

/** @param {number} value */
export const figure = (value) => significant(value);

/** To the digit as in the terminal, which rounds an exact half to the even tenth. @param {number} change */
export function percent(change) {
  const size = Math.abs(100 * change);
  const sign = change < 0 || Object.is(change, -0) ? "-" : "+";
  return `${sign}${(size % 1 === 0.25 ? size - 0.05 : size).toFixed(1)}%`;
}

/** @param {number} count @param {string} noun */
export const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

/** @param {Commit} commit */
export const isHash = (commit) => /^[0-9a-f]{40,}$/.test(commit.id);

/** @param {Commit} commit */
export const short = (commit) => (isHash(commit) ? commit.id.slice(0, 9) : commit.id);

/** @param {number | undefined} seconds */
export const day = (seconds) => (seconds === undefined ? "" : new Date(seconds * 1000).toISOString().slice(0, 10));

/** The unit in which figures up to `largest` read best, and how many of the stored unit it holds.
 * @param {string} unit @param {number} largest */
export function readableUnit(unit, largest) {
  if (unit === "KiB" && largest >= 1024) {
    const larger = largest >= 10 * 1024 ** 2;
    return larger ? { name: "GiB", size: 1024 ** 2 } : { name: "MiB", size: 1024 };
  }
  if (unit === "MiB" && largest >= 10 * 1024) return { name: "GiB", size: 1024 };
  if (unit === "ms" && largest >= 10_000) return { name: "s", size: 1000 };
  if (unit === "s" && largest > 0 && largest < 0.1) return { name: "ms", size: 0.001 };
  return { name: unit, size: 1 };
}

/** Figures in one unit, such as `10 → 15 ms`. @param {string} unit @param {number[]} values */
export function amounts(unit, values, separator = " → ") {
  const { name, size } = readableUnit(unit, Math.max(...values.map(Math.abs)));
  return `${values.map((value) => figure(value / size)).join(separator)} ${name}`.trimEnd();
}

/** Times per token as speeds, and nothing for any other metric. @param {Metric} metric @param {number[]} values */
export function speeds(metric, values) {
  if (!PER_TOKEN.includes(metric.name) || values.some((value) => value <= 0)) return "";
  return `${values.map((value) => figure(1000 / value)).join(" → ")} tokens/s`;
}

/** No percentage leads from 0, or to it. @param {Move} move */
export function sizeOf(move) {
  if (move.kind === "unlike") return "";
  if (move.before === 0) return move.after === 0 ? percent(0) : "from 0";
  return move.after === 0 ? "to 0" : percent(move.change);
}

/** @param {?(?number)[]} interval */
export function intervalText(interval) {
  const [low, high] = interval ?? [null, null];
  return low === null || high === null ? "" : `${percent(low)} to ${percent(high)}`;
}

/** A move in one line, such as `token_ms +50.0%`. @param {Move} move */
export const moveText = (move) => `${page.metrics[move.metric].title} ${sizeOf(move)}`;
