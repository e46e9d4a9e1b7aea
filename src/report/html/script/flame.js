// A flame graph that zooms to a frame and searches for a name.

import { button, element, fill, quiet } from "./dom.js";

/** @import {Flame, Stack} from "./data.js" */

/**
 * @typedef {object} Frame
 * @property {string} name
 * @property {number} time Its own, and that of all that it calls.
 * @property {number} gain How much more the newer side spends in the function itself.
 * @property {Map<string, Frame>} calls
 * @property {Frame} [caller]
 */

/** A frame below this share of the width is left out, until a zoom widens it. */
const NARROWEST_FRAME = 0.001;
/** The percentage of red or blue in the frame that changed most. With more, its name would be hard to read. */
const STRONGEST_HUE = 50;

/** @param {string} name @param {Frame} [caller] @returns {Frame} */
const emptyFrame = (name, caller) => ({ name, time: 0, gain: 0, calls: new Map(), caller });

export class FlameGraph {
  root = emptyFrame("all");
  zoomed = this.root;
  largestGain = 0;

  /** @param {Flame} flame */
  constructor(flame) {
    this.flame = flame;
    for (const stack of flame.stacks) this.add(stack);
    this.search = Object.assign(document.createElement("input"), { type: "search", placeholder: "Search functions", ariaLabel: "Search functions" });
    this.search.oninput = () => this.draw();
    this.found = element("span", { className: "found quiet", ariaLive: "polite" });
    this.box = element("div", { className: "frames" });
    const controls = element("div", { className: "controls" }, this.search, button("Show all", () => this.zoomTo(this.root)), this.found);
    this.view = element("div", { className: "flame" }, element("h4", {}, flame.title), quiet(`${flame.key} Click a frame to zoom.`), controls, this.box);
    this.draw();
  }

  /** @param {Stack} stack */
  add({ frames, own, other }) {
    let frame = this.root;
    frame.time += own;
    for (const name of frames.split(";")) {
      const called = frame.calls.get(name) ?? emptyFrame(name, frame);
      frame.calls.set(name, called);
      frame = called;
      frame.time += own;
    }
    frame.gain += this.flame.isOfOlder ? other - own : own - other;
    this.largestGain = Math.max(this.largestGain, Math.abs(frame.gain));
  }

  /** @param {string} name */
  matches(name) {
    return this.search.value !== "" && name.toLowerCase().includes(this.search.value.toLowerCase());
  }

  /** @param {number} time */
  shareText(time) {
    return `${((100 * time) / this.root.time).toFixed(1)}% of the time`;
  }

  /** @param {Frame} frame */
  zoomTo(frame) {
    this.zoomed = frame;
    // The button that had the focus has just been replaced.
    this.draw().focus({ preventScroll: true });
  }

  /** @param {Frame} frame @param {number} level @param {number} left @param {number} width Both are shares of the view. */
  frameButton(frame, level, left, width) {
    const className = `frame ${frame.gain < 0 ? "lost" : "gained"}${frame.caller && this.matches(frame.name) ? " matched" : ""}`;
    const made = button(frame.name, () => this.zoomTo(frame), { className, title: `${frame.name}: ${this.shareText(frame.time)}` });
    Object.assign(made.style, { left: `${100 * left}%`, width: `${100 * width}%` });
    made.style.setProperty("--level", String(level));
    made.style.setProperty("--strength", `${(STRONGEST_HUE * Math.abs(frame.gain)) / (this.largestGain || 1)}%`);
    return made;
  }

  /** Draws the zoomed frame across the whole width, on top of its callers, and gives its button. */
  draw() {
    const callers = [];
    for (let frame = this.zoomed.caller; frame; frame = frame.caller) callers.unshift(frame);
    const buttons = callers.map((frame, level) => this.frameButton(frame, level, 0, 1));
    // The list grows while it is walked.
    const placed = [{ frame: this.zoomed, level: callers.length, left: 0 }];
    for (const { frame, level, left } of placed) {
      buttons.push(this.frameButton(frame, level, left, frame.time / this.zoomed.time));
      let next = left;
      for (const called of [...frame.calls.values()].sort((a, b) => a.name.localeCompare(b.name))) {
        const width = called.time / this.zoomed.time;
        if (width >= NARROWEST_FRAME) placed.push({ frame: called, level: level + 1, left: next });
        next += width;
      }
    }
    this.box.style.setProperty("--levels", String(placed[placed.length - 1].level + 1));
    fill(this.box, ...buttons);

    const matching = this.flame.stacks.filter(({ frames }) => frames.split(";").some((name) => this.matches(name)));
    const time = matching.reduce((sum, { own }) => sum + own, 0);
    this.found.textContent = this.search.value && (time > 0 ? this.shareText(time) : "no function has this name");
    return buttons[callers.length];
  }
}
