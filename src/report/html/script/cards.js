// The cards at the top of the page: what moved, where, how sure that is, and why.

import { commitsIn, isSuite, isWorse, page } from "./data.js";
import { button, commitLink, dotted, element, fill, firstFew, pullLink, quiet, rangeLink, section } from "./dom.js";
import { entries } from "./entries.js";
import { showInChart } from "./history.js";
import { drawWhenInSight, Plot } from "./plot.js";
import { seriesOf } from "./series.js";
import { amounts, counted, day, intervalText, short, sizeOf, speeds } from "./words.js";

/** @import {Comparison, Culprit, Move, OpenRange} from "./data.js" */
/** @import {Entry} from "./entries.js" */

const CARDS_SHOWN = 8;
const MOVES_SHOWN = 6;
const COMPARISONS_SHOWN = 3;
/** A reader who divides two levels notices a gap of this share from the percentage. */
const PLAIN_GAP = 0.03;

/** The series in which a move can be seen, if there is one. @param {Move} move */
function seriesShowing(move) {
  const series = seriesOf(move.metric);
  return series?.moves.includes(move) ? series : undefined;
}

/** A comparison's metric is worse or better only if that was its verdict. @param {Move} move */
function toneOfMove(move) {
  if (move.kind === "comparison" || move.kind === "unlike") return move.verdict === "worse" || move.verdict === "better" ? move.verdict : "";
  return isWorse(move) ? "worse" : "better";
}

/** @param {Move} move */
function certaintyOf(move) {
  if (move.kind === "unlike") return "not the same meaning";
  const duels = move.duels ?? 0;
  const interval = move.before === 0 || move.after === 0 ? "" : intervalText(move.interval);
  const basis = move.sigmas === undefined ? `${counted(duels, "run")} each` : `${Math.min(99, Math.round(move.sigmas))}σ`;
  return [toneOfMove(move) ? "" : move.verdict, interval && `95%: ${interval}`, basis].filter(Boolean).join(" · ");
}

/** @param {Move} move */
function moveRow(move) {
  const [metric, tone, series] = [page.metrics[move.metric], toneOfMove(move), seriesShowing(move)];
  const levels = [move.before, move.after];
  const name = series ? button(metric.title, () => showInChart(move), { className: "link", title: "Show in its chart" }) : metric.title;
  const speed = speeds(metric, levels);
  const scaled = series?.isScaledAt(move) ? " (scaled)" : "";
  return element(
    "div",
    { className: "move" },
    element("span", { className: `size ${tone}` }, element("strong", {}, sizeOf(move)), " ", tone),
    element("span", { className: "metric" }, name),
    element("span", { className: "levels" }, amounts(metric.unit, levels) + scaled, speed && " ", speed && element("span", { className: "speed" }, speed)),
    element("span", { className: "certainty quiet" }, certaintyOf(move)),
  );
}

/** @param {Move[]} moves */
const moveRows = (moves) => element("div", { className: "moves" }, ...firstFew(moves, MOVES_SHOWN, moveRow));

/** @param {Move | undefined} move */
function smallChart(move) {
  const series = move && seriesShowing(move);
  if (!move || !series) return null;
  const box = element("div", { className: "small-plot", onclick: () => showInChart(move) });
  drawWhenInSight(box, () => fill(box, new Plot(series, series.spanAround(move), box, move).draw()));
  return element("div", { className: "preview" }, quiet(series.metric.title), box);
}

/** A commit is named alone only where no other could have done it. @param {Entry} entry */
export function suspectsOf(entry) {
  return entry.culprits.length > 0 ? entry.culprits[0].commits.length : commitsIn(entry);
}

/** @param {Entry} entry */
function headingOf(entry) {
  const commit = page.commits[entry.to];
  const suspects = suspectsOf(entry);
  if (entry.isSlope) {
    const title = suspects > 0 ? `A slope over ${counted(suspects, "commit")} ` : "A slope over ";
    return [element("h3", {}, title, rangeLink(entry)), quiet("No one commit stands out. A machine that drifts looks the same; compare the two ends to tell.")];
  }
  const confirmed = suspects > 1 ? "Confirmed by paired runs" : "Confirmed by a bisect";
  const source = entry.culprits.length > 0 ? confirmed : "Seen in the sweep, not bisected";
  if (suspects <= 1) {
    const title = element("h3", {}, commitLink(entry.to), " ", element("span", { className: "subject" }, commit.subject));
    const since = suspects === 0 && `since ${short(page.commits[entry.from])}`;
    return [title, quiet(...dotted(source, since, commit.author, day(commit.date), pullLink(entry.to)))];
  }
  const title = element("h3", {}, `One of ${counted(suspects, "commit")} in `, rangeLink(entry));
  return [title, quiet(...dotted(source, day(commit.date), commit.subject && `the last is “${commit.subject}”`))];
}

/** On a machine that drifts, the change within pairs of runs is not that between their medians. @param {Move} move */
function differsFromLevels({ before, after, change }) {
  return before > 0 && after > 0 && Math.abs(after / before / (1 + change) - 1) > PLAIN_GAP;
}

/** @param {Culprit} culprit */
function reasonsOf(culprit) {
  const suspect = (/** @type {number} */ commit) => element("p", {}, commitLink(commit), ` ${page.commits[commit].subject}`);
  return [
    culprit.moves.some(differsFromLevels) &&
      quiet("A percentage comes from runs made in pairs, which cancels the machine's drift. The levels are plain medians, so their ratio differs."),
    culprit.moves.length === 0 && element("p", { className: culprit.breaks ? "worse" : "" }, element("strong", {}, culprit.effect)),
    ...(culprit.commits.length > 1 ? firstFew(culprit.commits, 5, suspect) : []),
    culprit.reasons.length > 0 && element("ul", { className: "reasons" }, ...culprit.reasons.map((reason) => element("li", {}, reason))),
    culprit.logLines.length > 0 && element("pre", {}, culprit.logLines.join("\n")),
  ];
}

/** What would pin a sweep's step down. @param {Entry} entry */
function nextStepFor(entry) {
  if (entry.culprits.length > 0 || entry.isSlope || suspectsOf(entry) <= 1) return null;
  const position = (/** @type {number} */ commit) => page.commits[commit].position;
  const inside = entries.find(({ culprits, to }) => culprits.length > 0 && position(to) > position(entry.from) && position(to) <= position(entry.to));
  if (inside) return quiet("It holds ", commitLink(inside.to), ", which a bisect named.");
  const [good, bad] = [entry.from, entry.to].map((commit) => short(page.commits[commit]));
  const direction = entry.tone === "better" ? " --find improvement" : "";
  const flags = `bisect --good ${good} --bad ${bad} --metric ${page.metrics[entry.moves[0].metric].name}${direction}`;
  return quiet("To find it, run ", element("code", {}, flags), " in the same setup.");
}

/** @param {Entry} entry */
function entryCard(entry) {
  const body = element("div", {}, ...headingOf(entry), moveRows(entry.moves), ...entry.culprits.slice(0, 1).flatMap(reasonsOf), nextStepFor(entry));
  return element("article", { className: `card is-${entry.tone}` }, body, smallChart(entry.moves[0]));
}

/** @param {Entry["tone"]} tone @param {string} title */
export function entrySection(tone, title) {
  const own = entries.filter((entry) => entry.tone === tone);
  return own.length > 0 && section(tone, title, ...firstFew(own, CARDS_SHOWN, entryCard));
}

const openRanges = page.bisects.flatMap((bisect) => bisect.open);

export function openSection() {
  const card = (/** @type {OpenRange} */ range) => {
    const where = `${range.metric}${isSuite ? ` in ${range.cell}` : ""}`;
    const title = element("h3", {}, `${where}: ${counted(range.suspects, "commit")} in `, rangeLink(range));
    const body = element("div", {}, title, element("p", {}, `Why: ${range.why}`), element("p", {}, `Next: ${range.remedy}`));
    return element("article", { className: "card" }, body);
  };
  return openRanges.length > 0 && section("open", "What a bisect left open", ...firstFew(openRanges, CARDS_SHOWN, card));
}

/** @param {Comparison} comparison */
function comparisonCard({ from, to, verdict, headline, notes, difference, moves }) {
  const title = element("h3", {}, "From ", commitLink(from), " to ", commitLink(to), ` ${page.commits[to].subject}`);
  const body = element(
    "div",
    {},
    title,
    element("p", { className: "verdict" }, headline),
    difference && quiet(`The sides differ: ${difference}`),
    moveRows(moves),
    notes.length > 0 && element("ul", { className: "reasons" }, ...notes.map((note) => element("li", {}, note))),
  );
  return element("article", { className: verdict === "worse" || verdict === "better" ? `card is-${verdict}` : "card" }, body);
}

export function comparisonSection() {
  return page.comparisons.length > 0 && section("comparisons", "Comparisons", ...firstFew(page.comparisons, COMPARISONS_SHOWN, comparisonCard));
}
