// What the page is made from. `data.rs` describes the same shapes, and says what each field means.

/**
 * @typedef {{id: string, position: number, subject: string, author?: string, date?: number, pr?: number}} Commit
 * @typedef {{cell: string, name: string, title: string, unit: string, higherIsBetter: boolean}} Metric
 * @typedef {{name: string, value: string}} SetupPart
 * @typedef {{commit: number, cell: string, status: string, format: string, runs: number, setup: number,
 *   isCharted: boolean, shard?: string, note?: string, crashes?: string, rss?: [ms: number, kb: number][]}} Row
 * @typedef {[row: number, median: number, low: number, high: number, unscaled: ?number]} Point
 * @typedef {{points: Point[], difference: string, follows: ?number}} Stretch
 * @typedef {{metric: number, stretches: Stretch[]}} Chart
 * @typedef {{row: number, metric: number, median: number}} Figure
 * @typedef {{kind: "step" | "slope" | "bisect" | "comparison" | "unlike", role: "test" | "cost" | "minor",
 *   verdict?: ?string, metric: number, from: number, to: number, before: number, after: number, change: number,
 *   interval: ?(?number)[], sigmas?: number, duels?: number}} Move
 * @typedef {{parent: number, commits: number[], moves: Move[], effect: string, breaks: ?boolean, reasons: string[],
 *   logLines: string[]}} Culprit
 * @typedef {{from: number, to: number, suspects: number, cell: string, metric: string, why: string, remedy: string}} OpenRange
 * @typedef {{older: string, newer: string, change: number, interval: ?(?number)[], duels: number}} Evidence
 * @typedef {{metric: number, from: number, to: number, culprits: Culprit[], open: OpenRange[], conclusion: string,
 *   text: string, command: string, evidence: Evidence[]}} Bisect
 * @typedef {{from: number, to: number, verdict: string, headline: string, notes: string[], difference: string,
 *   moves: Move[]}} Comparison
 * @typedef {{kind: "sweep" | "bisect" | "comparison", count?: number}} Newest
 * @typedef {{frames: string, own: number, other: number}} Stack
 * @typedef {{title: string, key: string, stacks: Stack[], isOfOlder: boolean}} Flame
 * @typedef {{title: string, table: string[][], lines: string[], patch: string}} ExplanationPart
 * @typedef {{from: number, to: number, cell: string, effect: string, parts: ExplanationPart[],
 *   flame: ?Flame}} Explanation
 * @typedef {{range: string, count: number, indices: number[]}} MissingShards
 * @typedef {{origin: ?string, minEffect: number, commits: Commit[], chartedCommits: number, metrics: Metric[],
 *   setups: SetupPart[][], rows: Row[], charts: Chart[], figures: Figure[], moves: Move[], bisects: Bisect[],
 *   comparisons: Comparison[], newest: Newest, brokenTip: ?string, explanations: Explanation[],
 *   missingShards: MissingShards[], machines: string[][], pivot: string[][]}} Page
 */

/** @type {Page} */
export const page = JSON.parse(document.getElementById("data")?.textContent ?? "");

export const failedRows = page.rows.filter((row) => row.status !== "ok");
export const crashingRows = page.rows.filter((row) => row.crashes);
export const cells = [...new Set(page.rows.map((row) => row.cell))];
export const isSuite = cells.length > 1;
/** The table of machines has these columns before theirs: commit, subject and metric. */
export const machineNames = page.machines[0]?.slice(3) ?? [];
export const chartOfMetric = new Map(page.charts.map((chart) => [chart.metric, chart]));

/** @param {Move} move */
export function isWorse(move) {
  return page.metrics[move.metric].higherIsBetter ? move.change < 0 : move.change > 0;
}

/** How many commits could have made a move, or 0 where the history does not say. @param {{from: number, to: number}} range */
export function commitsIn({ from, to }) {
  const [older, newer] = [page.commits[from], page.commits[to]];
  return newer.date === undefined ? 0 : Math.max(0, newer.position - older.position);
}

/** The index of the first item that passes `test`, in a list whose later items all pass it too.
 * @template T @param {T[]} items @param {(item: T) => boolean} test */
export function firstIndex(items, test) {
  let low = 0;
  let high = items.length;
  while (low < high) {
    const middle = (low + high) >> 1;
    if (test(items[middle])) high = middle;
    else low = middle + 1;
  }
  return low;
}

/** @template T, Key @param {Iterable<T>} items @param {(item: T) => Key} keyOf */
export function grouped(items, keyOf) {
  /** @type {Map<Key, T[]>} */
  const groups = new Map();
  for (const item of items) {
    const group = groups.get(keyOf(item));
    if (group) group.push(item);
    else groups.set(keyOf(item), [item]);
  }
  return groups;
}
