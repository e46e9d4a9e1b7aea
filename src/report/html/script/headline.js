// The top of the page: the answer in one line, what it covers, and what the reader must know before trusting it.

import { suspectsOf } from "./cards.js";
import { cells, crashingRows, failedRows, grouped, isSuite, machineNames, page } from "./data.js";
import { dotted, element, quiet } from "./dom.js";
import { entries } from "./entries.js";
import { hasScaledFigures } from "./history.js";
import { counted, day, figure, moveText, short } from "./words.js";

/** @import {Entry} from "./entries.js" */

/** A step shows only among this many figures that compare. */
const FEWEST_FOR_A_STEP = 4;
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

/** @param {Entry[]} found */
function foundText(found) {
  const nouns = { worse: "regression", changed: "other change", better: "improvement" };
  const byTone = grouped(found, (entry) => entry.tone);
  const tones = /** @type {const} */ (["worse", "changed", "better"]).filter((tone) => byTone.has(tone));
  const counts = tones.map((tone) => counted(byTone.get(tone)?.length ?? 0, nouns[tone]));
  if (found.length === 1) return `${counts[0]}: ${entryText(found[0])}`;
  return listed(counts);
}

function bisectAnswer() {
  const bisects = page.bisects.slice(0, page.newest.count);
  const found = entries.filter((entry) => bisects.some(({ culprits }) => culprits.some((culprit) => entry.culprits.includes(culprit))));
  if (found.length > 0) return foundText(found);
  return bisects.some(({ open }) => open.length > 0) ? "Inconclusive: a bisect named no commit" : bisects[0].conclusion;
}

function sweepAnswer() {
  const longest = page.charts.reduce((most, chart) => chart.stretches.reduce((own, { points }) => Math.max(own, points.length), most), 0);
  if (failedRows.length === page.rows.length) return "Nothing was measured: every commit failed";
  if (page.brokenTip) return entries.length > 0 ? `${page.brokenTip}. Before that, ${foundText(entries)}` : page.brokenTip;
  if (entries.length > 0) return foundText(entries);
  if (longest >= FEWEST_FOR_A_STEP) return `No change of ${leastEffect} or more stands out from the noise`;
  return page.chartedCommits > 1 ? "Too few commits compare to tell a change from noise" : "Figures, with no history to compare them with";
}

/** What the newest command found. */
function answer() {
  if (page.newest.kind === "comparison") return page.comparisons[0].headline;
  return page.newest.kind === "bisect" ? bisectAnswer() : sweepAnswer();
}

function scope() {
  const measured = [...new Set(page.rows.map((row) => row.commit))].map((commit) => page.commits[commit]);
  const [oldest, newest] = [measured[0], measured[measured.length - 1]];
  const days = [...new Set([day(oldest.date), day(newest.date)])].filter(Boolean).join(" to ");
  const runs = page.rows.reduce((sum, row) => sum + row.runs, 0);
  const range = oldest === newest ? short(oldest) : `${short(oldest)} to ${short(newest)}`;
  const parts = machineNames.length > 0 ? counted(machineNames.length, "machine") : isSuite && counted(cells.length, "cell");
  const counts = [counted(measured.length, "commit"), parts, counted(runs, "run")];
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
  if (page.brokenTip && page.newest.kind !== "sweep") notes.unshift(element("li", { className: "warning" }, `${page.brokenTip}.`));
  for (const [rows, what] of /** @type {const} */ ([[failedRows, "failed"], [crashingRows, "crashed in some runs"]])) {
    if (rows.length === 0) continue;
    const link = element("a", { href: "#failures" }, `${counted(new Set(rows.map((row) => row.commit)).size, "commit")} ${what}`);
    const where = isSuite ? ` in ${counted(new Set(rows.map((row) => row.cell)).size, "cell")}` : "";
    notes.push(element("li", {}, link, `${where}.`));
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
