/**
 * @typedef {{id: string, x: number, subject: string, date: ?number, pr: ?number, status: string, format: string,
 *   workload: string, runs: number, setup: number, note?: string, rss?: [number, number][]}} Row
 * @typedef {[row: number, median: number, low: number, high: number]} Point
 * @typedef {{title: string, workload: string, stretches: Point[][]}} Chart
 * @typedef {{row: number, chart: string, change: number, interval: number[], levels: number[], by: string}} Change
 * @typedef {{change: number, interval: ?number[], duels: number}} Size
 * @typedef {{title: string, text: string, pairs: [string[], Size][]}} Bisect
 * @typedef {{origin: ?string, setups: string[], rows: Row[], charts: Chart[], changes: Change[], bisects: Bisect[], pivot: string[][]}} Page
 * @typedef {{shown: string | Node, key?: number | string, prose?: boolean}} Cell
 */

const byId = (/** @type {string} */ id) => /** @type {HTMLInputElement} */ (document.getElementById(id));
/** @type {Page} */
const page = JSON.parse(byId("data").textContent ?? "");
const MOST_TABLE_ROWS = 500;
const MARGIN = { left: 62, right: 12, top: 18, bottom: 22 };

/**
 * Strings become text nodes, so no outside text is ever read as markup.
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Partial<HTMLElementTagNameMap[Tag]>} properties
 * @param {(string | Node)[]} children
 */
function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

const figure = new Intl.NumberFormat("en", { maximumSignificantDigits: 4 }).format;
const compact = new Intl.NumberFormat("en", { maximumSignificantDigits: 3, notation: "compact" }).format;
const percent = new Intl.NumberFormat("en", { style: "percent", signDisplay: "always", minimumFractionDigits: 1 }).format;
const isHash = (/** @type {Row} */ row) => /^[0-9a-f]{40,}$/.test(row.id);
const short = (/** @type {Row} */ row) => (isHash(row) ? row.id.slice(0, 9) : row.id);
const day = (/** @type {?number} */ seconds) => (seconds === null ? "" : new Date(seconds * 1000).toISOString().slice(0, 10));
const colour = (/** @type {string} */ name) => getComputedStyle(document.body).getPropertyValue(`--${name}`);

/** @param {string} text @param {string} path @param {boolean} exists */
function link(text, path, exists) {
  return page.origin && exists ? element("a", { href: `${page.origin}/${path}`, rel: "noreferrer" }, text) : text;
}
const commitLink = (/** @type {Row} */ row) => link(short(row), `commit/${row.id}`, isHash(row));

/** @param {string[]} header @param {Cell[][]} rows */
function sortableTable(header, rows) {
  const body = element("tbody", {});
  const fill = () => {
    const cell = (/** @type {Cell} */ { shown, prose }) => element("td", { className: prose ? "prose" : "" }, shown);
    body.replaceChildren(...rows.slice(0, MOST_TABLE_ROWS).map((cells) => element("tr", {}, ...cells.map(cell))));
  };
  const heads = header.map((name, column) => {
    const sort = () => {
      const direction = heads[column].ariaSort === "ascending" ? -1 : 1;
      for (const head of heads) head.ariaSort = null;
      heads[column].ariaSort = direction === 1 ? "ascending" : "descending";
      const key = (/** @type {Cell[]} */ cells) => cells[column].key ?? String(cells[column].shown);
      rows.sort((a, b) => direction * (Number(key(a) > key(b)) - Number(key(a) < key(b))));
      fill();
    };
    return element("th", { scope: "col" }, element("button", { type: "button", onclick: sort }, name));
  });
  fill();
  const caption = rows.length > MOST_TABLE_ROWS ? [element("caption", {}, `The first ${MOST_TABLE_ROWS} of ${rows.length}`)] : [];
  return element("table", {}, ...caption, element("thead", {}, element("tr", {}, ...heads)), body);
}

/** What all charts show: the visible part of the axis, and the row that is picked. */
const view = { from: 0, to: 1, picked: -1 };
const byDate = () => byId("axis").value === "dates";
let places = page.rows.map((row) => row.x);
/** @type {Set<() => void>} */
const visibleCharts = new Set();
const redraw = () => {
  for (const draw of visibleCharts) draw();
};
const extent = () => [places.reduce((a, b) => Math.min(a, b), Infinity), places.reduce((a, b) => Math.max(a, b), -Infinity)];

/** @param {number} from @param {number} to */
function zoom(from, to) {
  const [first, last] = extent();
  const least = byDate() ? 3600 : 2;
  const margin = Math.max((last - first) / 100, least / 4);
  const width = Math.min(Math.max(to - from, least), last - first + 2 * margin);
  view.from = Math.min(Math.max((from + to - width) / 2, first - margin), last + margin - width);
  view.to = view.from + width;
  redraw();
}

function showAll() {
  places = page.rows.map((row) => (byDate() ? (row.date ?? 0) : row.x));
  const [first, last] = extent();
  zoom(2 * first - last - 3600, 2 * last - first + 3600);
}

/** @param {number} factor */
function zoomBy(factor) {
  const centre = places[view.picked] ?? (view.from + view.to) / 2;
  const half = ((view.to - view.from) * factor) / 2;
  zoom(centre - half, centre + half);
}

/** @param {HTMLCanvasElement} canvas */
function blank(canvas) {
  canvas.width = canvas.clientWidth * devicePixelRatio;
  canvas.height = canvas.clientHeight * devicePixelRatio;
  const pen = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
  pen.scale(devicePixelRatio, devicePixelRatio);
  pen.font = "12px system-ui, sans-serif";
  return pen;
}

/** @param {HTMLCanvasElement} canvas @param {[number, number][]} trace */
function drawMemory(canvas, trace) {
  const pen = blank(canvas);
  const [end, peak] = [trace[trace.length - 1][0], Math.max(...trace.map(([, kb]) => kb))];
  pen.strokeStyle = colour("point");
  pen.moveTo(0, canvas.clientHeight);
  for (const [ms, kb] of trace) pen.lineTo((canvas.clientWidth * ms) / end, (canvas.clientHeight - 2) * (1 - kb / peak) + 1);
  pen.stroke();
  canvas.before(element("p", { className: "quiet" }, `RSS during one run: up to ${figure(peak / 1024)} MiB, over ${figure(end / 1000)} s`));
}

/** @param {number} number a row's, or -1 for none @param {string} figures */
function pick(number, figures) {
  view.picked = number;
  const [row, detail] = [page.rows[number], byId("detail")];
  detail.hidden = !row;
  if (row) {
    const request = row.pr === null ? [] : [" · ", link(`PR #${row.pr}`, `pull/${row.pr}`, true)];
    detail.replaceChildren(
      element("button", { type: "button", onclick: () => pick(-1, "") }, "Close"),
      element("p", {}, commitLink(row), ` ${row.subject} ${day(row.date)}`, ...request),
      element("p", {}, [figures, row.note].filter(Boolean).join(" · ")),
      element("p", { className: "quiet" }, page.setups[row.setup]),
    );
    if (row.rss) drawMemory(detail.appendChild(element("canvas", {})), row.rss);
    const half = (view.to - view.from) / 2;
    if (places[number] < view.from || places[number] > view.to) zoom(places[number] - half, places[number] + half);
  }
  redraw();
}

class ChartView {
  /** @param {Chart} chart */
  constructor(chart) {
    this.chart = chart;
    this.points = new Map(chart.stretches.flat().map((point) => [point[0], point]));
    this.history = [...page.rows.keys()].filter((row) => page.rows[row].workload === chart.workload);
    this.failed = this.history.filter((row) => page.rows[row].status !== "ok");
    this.rows = [...this.points.keys(), ...this.failed].sort((a, b) => a - b);
    this.canvas = element("canvas", { tabIndex: 0, role: "img", ariaLabel: `${chart.title} along the history; arrow keys pick a commit` });
    /** @type {?number} where a drag began */
    this.dragStart = null;
    this.canvas.onpointerdown = (event) => {
      this.dragStart = event.offsetX;
    };
    this.canvas.onpointermove = (event) => this.hover(event);
    this.canvas.onpointerup = (event) => this.release(event);
    this.canvas.onpointerleave = () => {
      byId("tip").hidden = true;
      this.dragStart = null;
    };
    this.canvas.ondblclick = showAll;
    this.canvas.onkeydown = (event) => this.press(event);
    // A long page has many charts, and only those in sight are drawn.
    const draw = () => this.draw();
    const follow = (/** @type {IntersectionObserverEntry[]} */ entries) => {
      visibleCharts.delete(draw);
      if (!entries[entries.length - 1].isIntersecting) return;
      visibleCharts.add(draw);
      draw();
    };
    new IntersectionObserver(follow, { rootMargin: "200px" }).observe(this.canvas);
  }

  get width() {
    return this.canvas.clientWidth - MARGIN.left - MARGIN.right;
  }

  /** @param {number} pixel */
  placeAt(pixel) {
    return view.from + ((pixel - MARGIN.left) / this.width) * (view.to - view.from);
  }

  /** @param {number} pixel */
  rowNear(pixel) {
    const place = this.placeAt(pixel);
    return this.rows.reduce((best, row) => (Math.abs(places[row] - place) < Math.abs(places[best] - place) ? row : best));
  }

  /** @param {number} row */
  figures(row) {
    const [point, { runs, status }] = [this.points.get(row), page.rows[row]];
    return point ? `${this.chart.title} ${figure(point[1])} (${figure(point[2])} to ${figure(point[3])}, runs: ${runs})` : status;
  }

  /** @param {PointerEvent} event */
  hover(event) {
    const [number, tip] = [this.rowNear(event.offsetX), byId("tip")];
    const row = page.rows[number];
    tip.textContent = `${short(row)} ${day(row.date)}\n${row.subject}\n${this.figures(number)}`;
    tip.hidden = false;
    tip.style.left = `${Math.max(0, Math.min(event.clientX + 14, innerWidth - tip.offsetWidth - 20))}px`;
    tip.style.top = `${Math.max(0, event.clientY - tip.offsetHeight - 10)}px`;
    if (this.dragStart !== null) this.draw([this.dragStart, event.offsetX]);
  }

  /** @param {PointerEvent} event */
  release(event) {
    const ends = [this.dragStart ?? event.offsetX, event.offsetX].sort((a, b) => a - b);
    const row = this.rowNear(event.offsetX);
    this.dragStart = null;
    if (ends[1] - ends[0] > 6) zoom(this.placeAt(ends[0]), this.placeAt(ends[1]));
    else pick(row, this.figures(row));
  }

  /** @param {KeyboardEvent} event */
  press(event) {
    const go = (/** @type {number | undefined} */ row) => row !== undefined && pick(row, this.figures(row));
    /** @type {Record<string, () => unknown>} */
    const actions = {
      ArrowRight: () => go(this.rows.find((row) => row > view.picked)),
      ArrowLeft: () => go(this.rows.findLast((row) => row < view.picked || view.picked < 0)),
      Home: () => go(this.rows[0]),
      End: () => go(this.rows.at(-1)),
      "+": () => zoomBy(0.5),
      "-": () => zoomBy(2),
      0: showAll,
      Escape: () => pick(-1, ""),
    };
    if (event.ctrlKey || event.metaKey || event.altKey || !actions[event.key]) return;
    event.preventDefault();
    actions[event.key]();
  }

  /** @param {number[]} [dragged] the pixels that a drag has covered */
  draw(dragged) {
    const [pen, width, bottom] = [blank(this.canvas), this.width, this.canvas.clientHeight - MARGIN.bottom];
    const x = (/** @type {number} */ row) => MARGIN.left + ((places[row] - view.from) / (view.to - view.from)) * width;
    const isShown = (/** @type {number} */ row) => places[row] >= view.from && places[row] <= view.to;
    const stretches = this.chart.stretches.map((points) => points.filter(([row]) => isShown(row)));
    const shown = stretches.flat();
    const lowest = shown.reduce((least, point) => Math.min(least, point[2]), Infinity);
    const highest = shown.reduce((most, point) => Math.max(most, point[1]), -Infinity);
    const isLog = byId("log").checked && lowest > 0;
    const [scaled, unscaled] = isLog ? [Math.log, Math.exp] : [Number, Number];
    // The top follows the medians, so one wild run cannot flatten the chart.
    const [low, high] = [isLog ? scaled(lowest / 1.1) : Math.min(0, lowest), scaled(highest + Math.abs(highest) * 0.15 || 1)];
    const y = (/** @type {number} */ value) => Math.max(MARGIN.top, bottom - ((scaled(value) - low) / (high - low)) * (bottom - MARGIN.top));
    /** @param {number} at @param {string} name @param {number[]} dash */
    const rule = (at, name, dash) => {
      pen.strokeStyle = colour(name);
      pen.setLineDash(dash);
      pen.stroke(new Path2D(`M${at} ${MARGIN.top}V${bottom}`));
    };

    const rows = this.history.filter(isShown);
    const eras = rows.filter((row, at) => at === 0 || page.rows[row].format !== page.rows[rows[at - 1]].format).slice(0, 50);
    for (const [at, row] of eras.entries()) {
      const [from, to] = [at === 0 ? MARGIN.left : x(row), at + 1 < eras.length ? x(eras[at + 1]) : MARGIN.left + width];
      pen.fillStyle = colour(at % 2 ? "paper" : "band");
      pen.fillRect(from, MARGIN.top, to - from, bottom - MARGIN.top);
      pen.fillStyle = colour("quiet");
      const { format } = page.rows[row];
      if (format !== "unknown" && pen.measureText(format).width < to - from) pen.fillText(format, from + 2, 12);
    }
    this.drawAxes(pen, shown.length ? [0, 1, 2, 3].map((step) => unscaled(low + ((high - low) * step) / 3)) : [], y);
    for (const points of stretches.slice(1).filter((points) => points.length)) rule(x(points[0][0]), "quiet", [3, 4]);
    for (const change of page.changes) if (change.chart === this.chart.title && isShown(change.row)) rule(x(change.row), "change", []);
    if (isShown(view.picked)) rule(x(view.picked), "ink", [1, 2]);

    const size = shown.length > width / 4 ? 2 : 5;
    pen.fillStyle = colour("point");
    pen.globalAlpha = 0.4;
    // In a long history most marks fall on one that is already there, and drawing is the slow part.
    const isNew = (/** @type {Set<number>} */ drawn, /** @type {number[]} */ ...pixels) => {
      const key = pixels.reduce((sum, pixel) => sum * 16384 + Math.round(pixel), 0);
      return !drawn.has(key) && drawn.add(key);
    };
    const [spreads, dots] = [new Set(), new Set()];
    for (const [row, , least, most] of shown) {
      if (most > least && isNew(spreads, x(row), y(most), y(least))) pen.fillRect(x(row) - 0.5, y(most), 1, y(least) - y(most));
    }
    if (dragged) pen.fillRect(dragged[0], MARGIN.top, dragged[1] - dragged[0], bottom - MARGIN.top);
    pen.globalAlpha = 1;
    for (const [row, median] of shown) {
      if (isNew(dots, x(row), y(median))) pen.fillRect(x(row) - size / 2, y(median) - size / 2, size, size);
    }
    pen.fillStyle = colour("failed");
    pen.textAlign = "center";
    pen.font = "bold 16px system-ui, sans-serif";
    for (const row of this.failed.filter(isShown)) pen.fillText("×", x(row), bottom - 2);
  }

  /** @param {CanvasRenderingContext2D} pen @param {number[]} levels @param {(value: number) => number} y */
  drawAxes(pen, levels, y) {
    pen.textAlign = "right";
    for (const level of levels) {
      pen.fillStyle = colour("rule");
      pen.fillRect(MARGIN.left, y(level), this.width, 1);
      pen.fillStyle = colour("quiet");
      pen.fillText(compact(level), MARGIN.left - 6, y(level) + 4);
    }
    pen.textAlign = "center";
    let previous = -1;
    for (let pixel = MARGIN.left + 40; pixel < MARGIN.left + this.width - 30; pixel += 120) {
      const row = this.rowNear(pixel);
      const at = byDate() ? pixel : MARGIN.left + ((places[row] - view.from) / (view.to - view.from)) * this.width;
      const label = byDate() ? day(this.placeAt(pixel)) : short(page.rows[row]).slice(0, 14);
      if (at - previous > 90) {
        pen.fillText(label, at, this.canvas.clientHeight - 6);
        previous = at;
      }
    }
  }
}

function showChanges() {
  const cells = (/** @type {Change} */ change) => [
    { shown: commitLink(page.rows[change.row]), key: change.row },
    { shown: page.rows[change.row].subject, prose: true },
    { shown: change.chart },
    { shown: percent(change.change), key: change.change },
    { shown: change.interval.map(percent).join(" to "), key: change.interval[0] },
    { shown: change.levels.map(figure).join(" → "), key: change.levels[1] },
    { shown: change.by },
  ];
  const header = ["commit", "subject", "metric", "change", "95% interval", "level", "found by"];
  byId("changes").append(page.changes.length ? sortableTable(header, page.changes.map(cells)) : "No step stands out from the noise.");
}

function showPivot() {
  const [header, ...lines] = page.pivot;
  if (!header) return;
  const cell = (/** @type {string} */ shown, /** @type {number} */ column) => ({ shown, key: column < 4 ? shown : Number(shown) });
  // The newest commit comes first, since a long table is cut.
  const commits = new Map(lines.map(([commit], at) => [commit, at]));
  const age = (/** @type {string[]} */ [commit]) => -(commits.get(commit) ?? 0);
  const table = sortableTable(header, lines.toSorted((a, b) => age(a) - age(b)).map((line) => line.map(cell)));
  byId("pivot").append(element("h2", {}, "Pivot"), element("div", { className: "scroll" }, table));
}

function showBisects() {
  if (page.bisects.length) byId("bisects").append(element("h2", {}, "Bisects"));
  for (const { title, text, pairs } of page.bisects) {
    const rows = pairs.map(([[older, newer], { change, interval, duels }]) => [
      { shown: older },
      { shown: newer },
      { shown: percent(change), key: change },
      { shown: interval?.map(percent).join(" to ") ?? "", key: interval?.[0] },
      { shown: String(duels), key: duels },
    ]);
    const table = sortableTable(["older", "newer", "change", "95% interval", "runs each"], rows);
    byId("bisects").append(element("h3", {}, title), element("pre", {}, text), element("div", { className: "scroll" }, table));
  }
}

/** @param {Row[]} failed */
function showFailures(failed) {
  const cells = (/** @type {Row} */ row) => [
    { shown: commitLink(row), key: row.x },
    { shown: row.subject, prose: true },
    { shown: row.status },
    { shown: row.note ?? "", prose: true },
  ];
  const table = sortableTable(["commit", "subject", "status", "note"], failed.map(cells));
  if (failed.length) byId("failures").append(element("h2", {}, "Failures"), element("div", { className: "scroll" }, table));
}

const failed = page.rows.filter((row) => row.status !== "ok");
const runs = page.rows.reduce((sum, row) => sum + row.runs, 0);
const [oldest, newest] = [page.rows[0], page.rows[page.rows.length - 1]];
byId("summary").textContent = `${short(oldest)} to ${short(newest)}: ${page.rows.length} rows, ${runs} runs, ${failed.length} failed`;
byId("axis").disabled = page.rows.some((row) => row.date === null);
showChanges();
for (const chart of page.charts) byId("charts").append(element("h3", {}, chart.title), new ChartView(chart).canvas);
showPivot();
showBisects();
showFailures(failed);
showAll();
byId("axis").onchange = showAll;
byId("reset").onclick = showAll;
byId("log").onchange = redraw;
byId("zoom-in").onclick = () => zoomBy(0.5);
byId("zoom-out").onclick = () => zoomBy(2);
addEventListener("resize", redraw);
matchMedia("(prefers-color-scheme: dark)").onchange = redraw;
