// Gathers what sweeps and bisects found into one entry for each commit, or for each range of a slope.

import { grouped, isWorse, page } from "./data.js";

/** @import {Culprit, Move} from "./data.js" */

/**
 * @typedef {object} Entry
 * @property {number} from The last commit before it.
 * @property {number} to The first commit that shows it.
 * @property {boolean} isSlope
 * @property {Move[]} moves Those that give it its tone come first.
 * @property {Culprit[]} culprits What bisects said of it.
 * @property {"worse" | "better" | "changed"} tone It is worse if anything that has a say got worse.
 */

/** A halving weighs as much as a doubling. @param {Move} move */
const weight = (move) => (move.before === 0 || move.change <= -1 ? Number.MAX_VALUE : Math.abs(Math.log1p(move.change)));

/** @param {Move[]} moves @param {Culprit[]} culprits @returns {Entry["tone"]} */
function toneOf(moves, culprits) {
  if (moves.some(isWorse) || culprits.some((culprit) => culprit.breaks === true)) return "worse";
  return moves.length > 0 || culprits.some((culprit) => culprit.breaks === false) ? "better" : "changed";
}

/** @param {number} to @param {Move[]} swept @param {Culprit[]} culprits @returns {Entry} */
function entryAt(to, swept, culprits) {
  // A bisect's paired runs say more than a sweep's, and the newest bisect comes first.
  const searched = culprits.flatMap((culprit) => culprit.moves.slice(0, 1));
  const beside = culprits.flatMap((culprit) => culprit.moves.slice(1));
  const byMetric = grouped([...searched, ...[...beside, ...swept].sort((a, b) => a.metric - b.metric)], (move) => move.metric);
  const all = [...byMetric.values()].map(([best]) => best).sort((a, b) => Number(isWorse(b)) - Number(isWorse(a)));
  const hasTest = all.some((move) => move.role === "test");
  const deciding = all.filter((move) => !hasTest || move.role !== "minor");
  const moves = [...new Set([...deciding, ...all])];
  const earliest = swept.map((move) => move.from).sort((a, b) => page.commits[a].position - page.commits[b].position)[0];
  const from = culprits.length > 0 ? culprits[0].parent : earliest;
  return { from, to, isSlope: swept[0]?.kind === "slope", moves, culprits, tone: toneOf(deciding, culprits) };
}

function gatherEntries() {
  const steps = grouped(page.moves.filter((move) => move.kind === "step"), (move) => move.to);
  const slopes = grouped(page.moves.filter((move) => move.kind === "slope"), (move) => `${move.from} ${move.to}`);
  const culprits = grouped(page.bisects.flatMap((bisect) => bisect.culprits), (culprit) => culprit.commits.at(-1) ?? culprit.parent);
  const all = [...new Set([...culprits.keys(), ...steps.keys()])].map((to) => entryAt(to, steps.get(to) ?? [], culprits.get(to) ?? []));
  for (const moves of slopes.values()) all.push(entryAt(moves[0].to, moves, []));

  const size = (/** @type {Entry} */ { moves }) => (moves.length > 0 ? weight(moves[0]) : Number.MAX_VALUE);
  const isConfirmed = (/** @type {Entry} */ entry) => Number(entry.culprits.length > 0);
  // The charts are in the order of their metrics' importance, and so are the metrics' numbers.
  const rank = (/** @type {Entry} */ { moves }) => page.metrics.findIndex(({ name }) => name === page.metrics[moves[0]?.metric]?.name);
  return all.sort((a, b) => isConfirmed(b) - isConfirmed(a) || Number(a.isSlope) - Number(b.isSlope) || rank(a) - rank(b) || size(b) - size(a));
}

/** What a bisect confirmed comes first, and slopes last. Then the most telling metric decides, and then the size. */
export const entries = gatherEntries();

export const movesOfMetric = grouped(entries.flatMap((entry) => entry.moves), (move) => move.metric);
