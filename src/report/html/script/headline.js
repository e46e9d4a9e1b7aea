// The top of the page: the answer in one line, what it covers, and what the reader must know before trusting it.

import { comparisons, openRanges, suspectsOf, toneOfMove } from "./cards.js";
import { cells, failedRows, grouped, isSuite, page } from "./data.js";
import { dotted, element, quiet } from "./dom.js";
import { entries } from "./entries.js";
import { hasScaledFigures } from "./history.js";
import { counted, day, figure, moveText, short } from "./words.js";

/** @import {Entry} from "./entries.js" */

/** A step shows only among this many figures that compare. */
const FEWEST_FOR_A_STEP = 4;
const MOST_IN_HEADLINE = 2;
const listed = (/** @type {string[]} */ items) => new Intl.ListFormat("en").format(items);
const leastEffect = `${figure(100 * page.minEffect)}%`;
const nameOf = (/** @type {number} */ commit) => short(page.commits[commit]);

/** @param {Entry} entry */
function entryText(entry) {
  const what = entry.moves.length > 0 ? moveText(entry.moves[0]) : entry.culprits[0].effect;
  const range = `${nameOf(entry.from)}..${nameOf(entry.to)}`;
  if (entry.isSlope) return `${what} over ${range}`;
  return suspectsOf(entry) > 1 ? `${what} in ${range}` : `${what} at ${nameOf(entry.to)}`;
}

function foundText() {
  const nouns = { worse: "regression", changed: "other change", better: "improvement" };
  const byTone = grouped(entries, (entry) => entry.tone);
  const tones = /** @type {const} */ (["worse", "changed", "better"]).filter((tone) => byTone.has(tone));
  const counts = tones.map((tone) => counted(byTone.get(tone)?.length ?? 0, nouns[tone]));
  if (entries.length === 1) return `${counts[0]}: ${entryText(entries[0])}`;
  return listed(counts);
}

function comparisonText() {
  const [{ from, to, moves }] = comparisons;
  const sides = from === to ? `two setups of ${nameOf(to)}` : `${nameOf(from)} to ${nameOf(to)}`;
  const clear = moves.filter(toneOfMove).map((move) => `${moveText(move)} ${toneOfMove(move)}`);
  if (clear.length > MOST_IN_HEADLINE) clear.splice(MOST_IN_HEADLINE, Infinity, `${clear.length - MOST_IN_HEADLINE} more`);
  const found = clear.length > 0 ? listed(clear) : `${moveText(moves[0])}, ${moves[0].words ?? "not a clear change"}`;
  const count = page.comparisons.length;
  return `${count > 1 ? `Of ${count} comparisons, ` : ""}${sides}: ${found}`;
}

function answer() {
  const longest = page.charts.reduce((most, chart) => chart.stretches.reduce((own, { points }) => Math.max(own, points.length), most), 0);
  if (entries.length > 0) return foundText();
  if (failedRows.length === page.rows.length) return "Nothing was measured: every commit failed";
  if (openRanges.length > 0) return "Inconclusive: a bisect named no commit";
  if (page.comparisons.length > 0) return comparisonText();
  if (page.bisects.length > 0) return page.bisects[0].conclusion;
  if (longest >= FEWEST_FOR_A_STEP) return `No change of ${leastEffect} or more stands out from the noise`;
  return page.chartedCommits > 1 ? "Too few commits compare to tell a change from noise" : "Figures, with no history to compare them with";
}

function scope() {
  const measured = [...new Set(page.rows.map((row) => row.commit))].map((commit) => page.commits[commit]);
  const [oldest, newest] = [measured[0], measured[measured.length - 1]];
  const days = [...new Set([day(oldest.date), day(newest.date)])].filter(Boolean).join(" to ");
  const runs = page.rows.reduce((sum, row) => sum + row.runs, 0);
  const range = oldest === newest ? short(oldest) : `${short(oldest)} to ${short(newest)}`;
  const counts = [counted(measured.length, "commit"), isSuite && counted(cells.length, "cell"), counted(runs, "run")];
  return [range, days, counts.filter(Boolean).join(", ")];
}

/** The values that all setups agree on. */
function commonSetup() {
  const valuesOf = (/** @type {string} */ name) => new Set(page.setups.map((parts) => parts.find((part) => part.name === name)?.value));
  return ["model", "machine"].map(valuesOf).flatMap((values) => (values.size === 1 ? [...values] : []));
}

function cautions() {
  const notes = page.missingShards.map(({ range, count, indices }) => {
    const what = count === 1 ? `The sweep of ${range} is unfinished` : `Missing or unfinished in ${range}: shard ${indices.map((index) => `${index}/${count}`).join(", ")}`;
    return element("li", { className: "warning" }, `${what}. A change among its commits may be missed, or placed only roughly.`);
  });
  if (failedRows.length > 0) {
    const commits = new Set(failedRows.map((row) => row.commit)).size;
    const link = element("a", { href: "#failures" }, `${counted(commits, "commit")} failed`);
    const isStillBroken = [...grouped(page.rows, (row) => row.cell).values()].some((rows) => rows.at(-1)?.status !== "ok");
    const where = isSuite ? ` in ${counted(new Set(failedRows.map((row) => row.cell)).size, "cell")}` : "";
    notes.push(element("li", { className: isStillBroken ? "warning" : "" }, link, where, isStillBroken ? ", and the newest is among them." : "."));
  }
  if (hasScaledFigures) {
    notes.push(element("li", {}, "Some figures are scaled, not as measured: shards and sweeps made at other times are levelled by the commits that they share."));
  }
  return notes.length > 0 && element("ul", { id: "cautions" }, ...notes);
}

export function pageHeader() {
  const text = answer();
  document.title = `${text} · llamatrack`;
  return element("header", {}, quiet("llamatrack report"), element("h1", {}, text), quiet(...dotted(...scope(), ...commonSetup())), cautions());
}
