// A table that sorts by any column.

import { button, element } from "./dom.js";

/** @typedef {{shown: string | Node, key?: number | string}} TableCell */

const MOST_TABLE_ROWS = 500;

/** @param {string[]} header @param {TableCell[][]} rows */
export function sortableTable(header, rows) {
  const body = element("tbody", {});
  const show = () => {
    const cell = (/** @type {TableCell} */ { shown }) => element("td", {}, shown);
    body.replaceChildren(...rows.slice(0, MOST_TABLE_ROWS).map((line) => element("tr", {}, ...line.map(cell))));
  };
  const sortBy = (/** @type {number} */ column) => {
    const direction = heads[column].ariaSort === "ascending" ? -1 : 1;
    for (const head of heads) head.ariaSort = null;
    heads[column].ariaSort = direction === 1 ? "ascending" : "descending";
    const key = (/** @type {TableCell[]} */ line) => line[column].key ?? String(line[column].shown);
    rows.sort((a, b) => direction * (Number(key(a) > key(b)) - Number(key(a) < key(b))));
    show();
  };
  /** @type {HTMLElement[]} */
  const heads = header.map((name, column) => element("th", { scope: "col" }, button(name, () => sortBy(column))));
  show();
  const caption = rows.length > MOST_TABLE_ROWS && element("caption", {}, `The first ${MOST_TABLE_ROWS} of ${rows.length}`);
  const table = element("table", {}, caption, element("thead", {}, element("tr", {}, ...heads)), body);
  return element("div", { className: "scroll" }, table);
}
