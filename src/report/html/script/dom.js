// Makes elements. Strings become text nodes, so no outside text is ever read as markup.

import { page } from "./data.js";
import { isHash, short } from "./words.js";

/** @typedef {string | Node | null | undefined | false} Child */

/** @param {Child[]} children */
const present = (children) => /** @type {(string | Node)[]} */ (children.filter(Boolean));

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag @param {Partial<HTMLElementTagNameMap[Tag]>} properties @param {Child[]} children
 */
export function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...present(children));
  return made;
}

/** @param {string} tag @param {Record<string, string | number>} attributes @param {Child[]} children */
export function shape(tag, attributes, ...children) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, String(value));
  made.append(...present(children));
  return made;
}

/** @param {Element} parent @param {Child[]} children */
export const fill = (parent, ...children) => parent.replaceChildren(...present(children));

/** @param {Child[]} children */
export const quiet = (...children) => element("p", { className: "quiet" }, ...children);

/** The children that are there, with a dot between them. @param {Child[]} children */
export const dotted = (...children) => present(children).flatMap((child, index) => (index ? [" · ", child] : [child]));

/** @param {string} text @param {() => void} onclick @param {Partial<HTMLButtonElement>} [properties] */
export const button = (text, onclick, properties) => element("button", { type: "button", onclick, ...properties }, text);

/** @param {string} id @param {string} title @param {Child[]} children */
export const section = (id, title, ...children) => element("section", { id }, element("h2", {}, title), ...children);

/** @param {string} title @param {Child[]} children */
export const folded = (title, ...children) => element("details", {}, element("summary", {}, title), ...children);

/** A link into the repository's web pages, or plain text if their address is unknown. @param {string} text @param {string} path */
function repositoryLink(text, path) {
  return page.origin ? element("a", { href: `${page.origin}/${path}`, rel: "noreferrer" }, text) : text;
}

/** @param {number} number */
export function commitLink(number) {
  const commit = page.commits[number];
  return element("code", {}, isHash(commit) ? repositoryLink(short(commit), `commit/${commit.id}`) : short(commit));
}

/** @param {{from: number, to: number}} range */
export function rangeLink({ from, to }) {
  const [older, newer] = [page.commits[from], page.commits[to]];
  const text = `${short(older)}..${short(newer)}`;
  return element("code", {}, isHash(older) && isHash(newer) ? repositoryLink(text, `compare/${older.id}...${newer.id}`) : text);
}

/** @param {number} number */
export function pullLink(number) {
  const { pr } = page.commits[number];
  return pr !== undefined && repositoryLink(`PR #${pr}`, `pull/${pr}`);
}

/** The first `count` of `items`, and a button that shows more.
 * @template T @param {T[]} items @param {number} count @param {(item: T) => HTMLElement} make */
export function firstFew(items, count, make) {
  const shown = items.slice(0, count).map(make);
  const rest = items.slice(count);
  if (rest.length === 0) return shown;
  const more = button(`Show more (${rest.length.toLocaleString("en")} left)`, () => {
    const next = firstFew(rest, 100, make);
    more.replaceWith(...next);
    // The button had the focus, which would otherwise fall back to the top of the page.
    next[0].tabIndex = -1;
    next[0].focus({ preventScroll: true });
  });
  more.className = "more";
  return [...shown, more];
}
