// A chart that can be steered by pointer and by keyboard, with its panel of details.

import { axis } from "./axis.js";
import { detailOf, tipText } from "./detail.js";
import { button, element, fill } from "./dom.js";
import { drawWhenInSight, Plot } from "./plot.js";
import { COLOURS, placeOf } from "./series.js";

/** @import {Series} from "./series.js" */

/** How many pixels a pointer may miss a change by, and must move to make a drag. */
const MOUSE_SLACK = 6;
const FINGER_SLACK = 22;
/** The milliseconds within which systems take a second click as part of a double one. */
const DOUBLE_CLICK = 500;
const tip = /** @type {HTMLElement} */ (document.getElementById("tip"));

/** @type {ChartView | undefined} The one chart whose panel is open. */
let openChart;
/** @type {number | undefined} The timer that will scroll a clicked chart's panel into sight. */
let pendingScroll;

/** Closes the open panel. The focus goes to its chart, where the reader was. */
export function closePanel() {
  openChart?.box.focus({ preventScroll: true });
  openChart?.unpick();
}

/** Says what each colour stands for, where several setups were measured over the same commits. @param {Series} series */
function legendOf({ chart, colours }) {
  if (!colours.includes(1)) return null;
  const item = (/** @type {number} */ colour) => {
    const text = colour === 0 ? "the first setup" : `another setup: ${chart.stretches[colours.indexOf(colour)].difference}`;
    return element("li", {}, element("span", { className: `colour-${colour % COLOURS}` }, "● "), text);
  };
  return element("ul", { className: "legend quiet" }, ...[...new Set(colours)].slice(0, 2 * COLOURS).map(item));
}

export class ChartView {
  /** @type {number | undefined} The index of the picked stop. */
  picked;
  /** @type {number | undefined} The pixel at which a drag began. */
  dragStart;
  /** @type {Element | undefined} */
  dragBand;
  /** @type {Plot | undefined} */
  plot;

  /** @param {Series} series */
  constructor(series) {
    this.series = series;
    const { title, higherIsBetter } = series.metric;
    const ariaLabel = `${title} along the history. Arrows pick a commit, and N and P a change.`;
    this.box = element("div", { className: "plot", tabIndex: 0, role: "application", ariaLabel });
    this.details = element("div", { ariaLive: "polite" });
    this.panel = element("aside", { className: "detail", hidden: true }, this.panelButtons(), this.details);
    const heading = element("h3", {}, title, " ", element("span", { className: "quiet" }, `${higherIsBetter ? "higher" : "lower"} is better`));
    const caption = element("figcaption", {}, heading, this.zoomButtons());
    this.figure = element("figure", {}, caption, this.box, legendOf(series), this.panel);
    this.redraw = drawWhenInSight(this.box, () => this.draw());

    this.box.onpointerdown = (event) => this.press(event);
    this.box.onpointermove = (event) => this.hover(event);
    this.box.onpointerup = (event) => this.release(event);
    this.box.onpointercancel = () => this.endDrag();
    this.box.onpointerleave = () => {
      tip.hidden = true;
    };
    this.box.ondblclick = () => {
      clearTimeout(pendingScroll);
      axis.show(axis.whole);
    };
    this.box.onkeydown = (event) => this.type(event);
  }

  /** The keyboard has keys for these, so Tab passes them by. */
  zoomButtons() {
    return element(
      "div",
      { className: "buttons" },
      button("+", () => this.zoom(0.5), { tabIndex: -1, ariaLabel: "Zoom in" }),
      button("−", () => this.zoom(2), { tabIndex: -1, ariaLabel: "Zoom out" }),
      button("All", () => axis.show(axis.whole), { tabIndex: -1, ariaLabel: "Show all commits" }),
    );
  }

  panelButtons() {
    return element(
      "div",
      { className: "buttons" },
      button("←", () => this.step(-1), { ariaLabel: "Previous commit" }),
      button("→", () => this.step(1), { ariaLabel: "Next commit" }),
      button("Close", closePanel, { className: "close" }),
    );
  }

  draw() {
    this.plot = new Plot(this.series, axis.span, this.box);
    fill(this.box, this.plot.draw());
    this.drawPick();
    return this.plot;
  }

  drawPick() {
    this.box.querySelector(".picked")?.remove();
    if (this.plot && this.picked !== undefined) this.box.firstChild?.appendChild(this.plot.pick(this.series.stops[this.picked]));
  }

  /** Picks a stop, and scrolls its details into sight. @param {number} index */
  pick(index) {
    this.openPanel(index);
    this.scrollIntoSight();
  }

  /** @param {number} index */
  openPanel(index) {
    if (openChart !== this) {
      // A panel that closes further up must not move this chart from under the pointer.
      const top = this.box.getBoundingClientRect().top;
      openChart?.unpick();
      scrollBy(0, this.box.getBoundingClientRect().top - top);
      openChart = this;
    }
    this.picked = Math.min(Math.max(index, 0), this.series.stops.length - 1);
    fill(this.details, ...detailOf(this.series, this.picked));
    this.panel.hidden = false;
    const place = placeOf(this.series.stops[this.picked]);
    if (!axis.shows(place)) axis.zoom(1, place);
    this.drawPick();
  }

  scrollIntoSight() {
    this.figure.scrollIntoView({ block: this.figure.offsetHeight > innerHeight ? "start" : "nearest" });
  }

  unpick() {
    this.picked = undefined;
    this.panel.hidden = true;
    openChart = undefined;
    this.drawPick();
  }

  /** The picked stop's index, unless it has been zoomed out of view. */
  get pickedInView() {
    return this.picked !== undefined && axis.shows(placeOf(this.series.stops[this.picked])) ? this.picked : undefined;
  }

  /** @param {number} factor */
  zoom(factor) {
    const index = this.pickedInView;
    axis.zoom(factor, index === undefined ? (axis.span.from + axis.span.to) / 2 : placeOf(this.series.stops[index]));
  }

  /** With nothing picked, a step starts at the edge of what is in view. @param {number} count */
  step(count) {
    const edge = count > 0 ? this.series.indexFrom(axis.span.from) : this.series.indexFrom(axis.span.to) - 1;
    this.pick(this.pickedInView === undefined ? edge : this.pickedInView + count);
  }

  /** The indices of the stops at which this chart has a change, in order. */
  get changes() {
    return this.series.moves.map((move) => this.series.indexOfMove(move)).sort((a, b) => a - b);
  }

  /** @param {1 | -1} direction */
  goToChange(direction) {
    const edge = direction > 0 ? this.series.indexFrom(axis.span.from) - 1 : this.series.indexFrom(axis.span.to);
    const here = this.pickedInView ?? edge;
    const next = direction > 0 ? this.changes.find((index) => index > here) : this.changes.findLast((index) => index < here);
    if (next !== undefined) this.pick(next);
  }

  /** @param {KeyboardEvent} event */
  type(event) {
    const tenth = () => Math.ceil(this.series.within(axis.span).length / 10) || 1;
    /** @type {Record<string, () => void>} */
    const actions = {
      arrowright: () => this.step(event.shiftKey ? tenth() : 1),
      arrowleft: () => this.step(event.shiftKey ? -tenth() : -1),
      n: () => this.goToChange(1),
      p: () => this.goToChange(-1),
      home: () => this.pick(0),
      end: () => this.pick(Infinity),
      "+": () => this.zoom(0.5),
      "=": () => this.zoom(0.5),
      "-": () => this.zoom(2),
      0: () => axis.show(axis.whole),
    };
    const action = actions[event.key.toLowerCase()];
    if (!action || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    action();
  }

  /** @param {PointerEvent} event */
  locate(event) {
    const { left, top } = this.box.getBoundingClientRect();
    const slack = event.pointerType === "mouse" ? MOUSE_SLACK : FINGER_SLACK;
    return { x: event.clientX - left, y: event.clientY - top, slack, plot: this.plot?.span === axis.span ? this.plot : this.draw() };
  }

  /** The index of the change that the pointer is at, or else of the nearest stop. @param {PointerEvent} event */
  indexAt(event) {
    const { x, y, slack, plot } = this.locate(event);
    const { stops } = this.series;
    const miss = (/** @type {number} */ commit) => Math.abs(plot.x(axis.places[commit]) - x);
    const [move] = this.series.moves.filter(({ to }) => miss(to) <= slack).sort((a, b) => miss(a.to) - miss(b.to));
    if (move) return this.series.indexOfMove(move);

    // Several setups may have measured the same commit.
    const place = placeOf(stops[this.series.indexNear(plot.placeAt(x))]);
    const rise = (/** @type {number} */ index) => Math.abs(plot.y(stops[index].point?.[1]) - y);
    let best = this.series.indexFrom(place);
    for (let index = best + 1; index < stops.length && placeOf(stops[index]) === place; index++) {
      if (rise(index) < rise(best)) best = index;
    }
    return best;
  }

  /** @param {PointerEvent} event */
  press(event) {
    if (event.button !== 0) return;
    clearTimeout(pendingScroll);
    this.dragStart = this.locate(event).x;
    // The drag goes on, and ends, outside the chart too.
    this.box.setPointerCapture(event.pointerId);
  }

  /** @param {PointerEvent} event */
  hover(event) {
    const { x, slack, plot } = this.locate(event);
    if (this.dragStart !== undefined && Math.abs(x - this.dragStart) > slack) {
      this.dragBand?.remove();
      this.dragBand = this.box.firstChild?.appendChild(plot.band("dragged", this.dragStart, x));
      tip.hidden = true;
    } else if (event.pointerType === "mouse") {
      tip.textContent = tipText(this.series, this.series.stops[this.indexAt(event)]);
      tip.hidden = false;
      tip.style.left = `${Math.max(0, Math.min(event.clientX + 14, innerWidth - tip.offsetWidth - 20))}px`;
      tip.style.top = `${Math.max(0, event.clientY - tip.offsetHeight - 10)}px`;
    }
  }

  /** @param {PointerEvent} event */
  release(event) {
    const [start, { x, slack, plot }] = [this.dragStart, this.locate(event)];
    this.endDrag();
    if (start === undefined) return;
    if (Math.abs(x - start) > slack) axis.show({ from: plot.placeAt(Math.min(start, x)), to: plot.placeAt(Math.max(start, x)) });
    else if (event.pointerType === "mouse") this.click(this.indexAt(event));
    else this.pick(this.indexAt(event));
  }

  /** The chart must stay under the mouse for as long as a second click may follow. @param {number} index */
  click(index) {
    this.openPanel(index);
    pendingScroll = setTimeout(() => openChart === this && this.scrollIntoSight(), DOUBLE_CLICK);
  }

  endDrag() {
    this.dragStart = undefined;
    this.dragBand?.remove();
    tip.hidden = true;
  }
}
