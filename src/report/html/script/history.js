// The section of charts, with its controls, and the list of seams.

import { axis, hasDates } from "./axis.js";
import { ChartView, closePanel } from "./chart.js";
import { cells, grouped, isSuite, page } from "./data.js";
import { commitLink, element, firstFew, quiet, section } from "./dom.js";
import { seriesOf } from "./series.js";

/** @import {Move} from "./data.js" */

const chartViews = page.charts.flatMap(({ metric }) => {
  const series = seriesOf(metric);
  return series ? [new ChartView(series)] : [];
});

/** @param {string} id @param {string[]} options @param {() => void} onchange */
function choice(id, options, onchange) {
  const select = document.createElement("select");
  select.id = id;
  select.onchange = onchange;
  select.append(...options.map((text) => new Option(text)));
  return select;
}

const metricNames = new Set(chartViews.map(({ series }) => series.metric.name));
const metricChoice = choice("metric", ["all", ...metricNames], filterCharts);
const cellChoice = choice("cell", ["all", ...cells], filterCharts);

function filterCharts() {
  const admits = (/** @type {HTMLSelectElement} */ select, /** @type {string} */ value) => select.selectedIndex === 0 || select.value === value;
  for (const { figure, series } of chartViews) {
    figure.hidden = !admits(metricChoice, series.metric.name) || !admits(cellChoice, series.metric.cell);
  }
}

/** Takes the reader to a move in its chart. @param {Move} move */
export function showInChart(move) {
  const view = chartViews.find(({ series }) => series.chart.metric === move.metric);
  if (!view) return;
  if (view.figure.hidden) {
    metricChoice.selectedIndex = 0;
    cellChoice.selectedIndex = 0;
    filterCharts();
  }
  axis.show(view.series.spanAround(move));
  view.figure.scrollIntoView({ block: "start" });
  view.pick(view.series.indexOfMove(move));
  view.box.focus({ preventScroll: true });
}

function controls() {
  const order = choice("axis", ["commits", "dates"], () => axis.orderBy(order.value === "dates"));
  const scale = choice("scale", ["fitted", "from 0", "logarithmic"], () => {
    axis.scale = /** @type {const} */ (["fitted", "zero", "log"])[scale.selectedIndex];
    axis.onchange();
  });
  return element(
    "div",
    { className: "controls" },
    element("label", {}, "Metric ", metricChoice),
    isSuite && element("label", {}, "Cell ", cellChoice),
    hasDates && element("label", {}, "Space by ", order),
    element("label", {}, "Scale ", scale),
  );
}

export const hasScaledFigures = page.charts.some((chart) => chart.stretches.some(({ points }) => points.some((point) => point[4] !== null)));

export function historySection() {
  if (chartViews.length === 0) return null;
  axis.onchange = () => {
    for (const view of chartViews) view.redraw();
  };
  addEventListener("keydown", (event) => event.key === "Escape" && closePanel());
  const hasSeams = chartViews.some(({ series }) => series.seams.length > 0);
  const hasFailures = page.rows.some((row) => row.isCharted && row.status !== "ok");
  const key = quiet(
    "A dot is a median, and its bar reaches from the lowest run to the highest. A band covers the commits that could have made a change. ",
    hasScaledFigures && "A ring is a scaled figure. ",
    hasFailures && "A × is a commit that failed. ",
    page.rows.some((row) => row.isCharted && row.crashes) && "A ▲ is a commit that crashed in some runs. ",
    hasSeams && "A dashed line is a seam, across which figures do not compare. ",
  );
  const help = quiet("Drag to zoom, and click for details. Keys: ← → pick a commit, N and P go to the next and previous change, and + − 0 zoom.");
  help.classList.add("keys");
  return section("history", "History", controls(), key, help, element("div", { id: "charts" }, ...chartViews.map((view) => view.figure)));
}

export function seamSection() {
  const seams = page.charts.flatMap(({ metric, stretches }) =>
    stretches.flatMap(({ points, follows, difference }) =>
      follows === null ? [] : [{ metric, difference, row: page.rows[points[0][0]] }],
    ),
  );
  if (seams.length === 0) return null;
  const byCommit = grouped(seams.toSorted((a, b) => a.row.commit - b.row.commit), ({ row }) => row.commit);
  const item = (/** @type {typeof seams} */ here) => {
    const { row } = here[0];
    const where = isSuite ? ` in ${[...new Set(here.map((seam) => seam.row.cell))].join(", ")}` : "";
    // One metric's words may hold another's whole.
    const all = [...new Set(here.map((seam) => seam.difference))];
    const words = all.filter((text) => !all.some((other) => other !== text && other.includes(text)));
    return element("div", { className: "seam-note" }, "At ", commitLink(row.commit), `${where}: ${words.join("; ")}`);
  };
  const meaning = quiet(
    "A seam is a place where the setup changes, such as the model's file format, the command or the machine, or where a timing line takes a new meaning. ",
    "Figures do not compare across it, so a jump there is not reported as a change.",
  );
  return section("seams", "Seams", meaning, ...firstFew([...byCommit.values()], 20, item));
}
