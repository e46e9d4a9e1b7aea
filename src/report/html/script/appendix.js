// The sections that hold the evidence: figures, failures, bisects, the pivot and the setups.

import { crashingRows, failedRows, isSuite, page } from "./data.js";
import { setupList } from "./detail.js";
import { commitLink, element, firstFew, folded, quiet, section } from "./dom.js";
import { sortableTable } from "./table.js";
import { amounts, counted, intervalText, percent, short, speeds } from "./words.js";

/** @import {Bisect, Figure, Row} from "./data.js" */

/** The pivot's columns that come before its figures. */
const PIVOT_TEXT_COLUMNS = 4;

export function figureSection() {
  const line = (/** @type {Figure} */ figure) => {
    const [{ commit, runs }, metric] = [page.rows[figure.row], page.metrics[figure.metric]];
    const shown = [amounts(metric.unit, [figure.median]), speeds(metric, [figure.median])].filter(Boolean).join(" · ");
    return [{ shown: commitLink(commit), key: figure.row }, { shown: metric.title }, { shown, key: figure.median }, { shown: String(runs), key: runs }];
  };
  return page.figures.length > 0 && section("figures", "Figures", sortableTable(["commit", "metric", "median", "runs"], page.figures.map(line)));
}

export function failureSection() {
  const item = (/** @type {Row} */ row) => {
    const status = row.crashes ? "some runs crash" : row.status;
    const what = element("strong", { className: "worse" }, isSuite ? `${status} in ${row.cell}` : status);
    const title = element("p", {}, what, " at ", commitLink(row.commit), ` ${page.commits[row.commit].subject}`);
    return element("div", { className: "failure" }, title, quiet(row.crashes ?? row.note));
  };
  const rows = [...failedRows, ...crashingRows];
  return rows.length > 0 && section("failures", "Failures", ...firstFew(rows, 20, item));
}

/** @param {Bisect} bisect */
function bisectAccount({ metric, from, to, conclusion, text, command, evidence }) {
  const lines = evidence.map(({ older, newer, change, interval, duels }) => [
    { shown: `${older}..${newer}` },
    { shown: percent(change), key: change },
    { shown: intervalText(interval), key: interval?.[0] ?? 0 },
    { shown: String(duels), key: duels },
  ]);
  const title = `${page.metrics[metric].title} from ${short(page.commits[from])} to ${short(page.commits[to])}: ${conclusion}`;
  const table = lines.length > 0 && sortableTable(["pair", "change", "95% interval", "runs each"], lines);
  const account = folded(title, element("pre", {}, `${text}\n\n$ ${command}`), table);
  account.open = page.charts.length === 0 && page.bisects.length === 1;
  return account;
}

export function bisectSection() {
  return page.bisects.length > 0 && section("bisects", "Bisects", ...firstFew(page.bisects, 20, bisectAccount));
}

export function machineSection() {
  const [header, ...lines] = page.machines;
  return lines.length > 0 && section("machines", "On which machines", sortableTable(header, lines.map((line) => line.map((shown) => ({ shown })))));
}

export function pivotSection() {
  const [header, ...lines] = page.pivot;
  if (!header) return null;
  const cell = (/** @type {string} */ shown, /** @type {number} */ column) => ({ shown, key: column < PIVOT_TEXT_COLUMNS ? shown : Number(shown) });
  // The newest commit comes first, since a long table is cut.
  const order = new Map(lines.map(([commit], index) => [commit, index]));
  const newestFirst = lines.toSorted(([a], [b]) => (order.get(b) ?? 0) - (order.get(a) ?? 0));
  return section("pivot", "Pivot", sortableTable(header, newestFirst.map((line) => line.map(cell))));
}

export function setupSection() {
  const used = [...page.setups.keys()].filter((setup) => page.setups[setup].length > 0);
  if (used.length === 0) return null;
  return section("setups", "Setup", used.length === 1 ? setupList(used[0]) : folded(counted(used.length, "setup"), ...firstFew(used, 20, setupList)));
}
