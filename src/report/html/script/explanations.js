// Why a change came about: the functions, the flame graph, what else differs, and the hunks.

import { isSuite, page } from "./data.js";
import { commitLink, element, firstFew, quiet, section } from "./dom.js";
import { FlameGraph } from "./flame.js";
import { sortableTable } from "./table.js";

/** @import {Explanation, ExplanationPart} from "./data.js" */

const EXPLANATIONS_SHOWN = 4;

/** @param {ExplanationPart} part */
function explanationPart({ title, table, lines, patch }) {
  const [header, ...rows] = table;
  const cell = (/** @type {string} */ shown, /** @type {number} */ column) => ({ shown, key: column > 0 ? Number.parseFloat(shown) || 0 : shown });
  return [
    element("h4", {}, title),
    header && sortableTable(header, rows.map((row) => row.map(cell))),
    lines.length > 0 && element("ul", { className: "reasons" }, ...lines.map((line) => element("li", {}, line))),
    patch && element("pre", {}, patch),
  ];
}

/** @param {Explanation} explanation */
function explanationCard({ from, to, cell, effect, parts, flame }) {
  const title = element("h3", {}, "From ", commitLink(from), " to ", commitLink(to), ` ${page.commits[to].subject}`);
  const body = element("div", {}, title, quiet(effect, isSuite && ` in ${cell}`), ...parts.flatMap(explanationPart), flame && new FlameGraph(flame).view);
  return element("article", { className: "card" }, body);
}

export function explanationSection() {
  return page.explanations.length > 0 && section("why", "Why", ...firstFew(page.explanations, EXPLANATIONS_SHOWN, explanationCard));
}
