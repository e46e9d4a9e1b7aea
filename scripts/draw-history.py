#!/usr/bin/env python3
"""Draws the chart of docs/history.md from a sweep's results folder, and prints its table of changes.

It measures nothing, and needs llamatrack on the PATH.
"""

import argparse
import csv
import json
import math
import statistics
import subprocess
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import date
from itertools import pairwise
from pathlib import Path
from typing import Any

Row = dict[str, str]
Step = dict[str, Any]

WIDTH, PANEL_HEIGHT, LEFT, RIGHT, TITLE_HEIGHT = 860, 180, 46, 24, 28
BETTER, WORSE, LINE, GRID, INK = "#1a7f37", "#cf222e", "#57606a", "#d8dee4", "#1f2328"
LEAST_CHANGE = 0.1
LABEL_WIDTH, LABEL_HEIGHT = 104, 13


@dataclass
class Panel:
    metric: str
    column: str
    name: str
    unit: str
    # It turns a value of the metric into the figure that is drawn.
    figure: Callable[[float], float]

    def change(self, share: float) -> float:
        return self.figure(1 + share) / self.figure(1) - 1


PANELS = [
    Panel("token_ms", "eval token time", "Generation", "tokens/s", lambda ms: 1000 / ms),
    Panel("prompt_token_ms", "prompt_token_ms", "Prompt", "tokens/s", lambda ms: 1000 / ms),
    Panel("peak_rss_kb", "max memory rss (KB)", "Peak memory", "MiB", lambda kb: kb / 1024),
]


def day(row: Row) -> date:
    return date.fromisoformat(row["date"])


def text(x: float, y: float, words: str, anchor: str = "start", colour: str = LINE) -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}" fill="{colour}">{words}</text>'


def steps_of(panel: Panel, steps: list[Step]) -> list[Step]:
    own = [step for step in steps if step["metric"] == panel.metric]
    return [step for step in own if max(abs(step["change"]), abs(panel.change(step["change"]))) >= LEAST_CHANGE]


def draw_panel(
    panel: Panel, top: int, rows: list[Row], steps: list[Step], across: Callable[[date], float]
) -> Iterator[str]:
    """One metric from 0 up. A step is coloured and labelled, and dashed if it has only a range."""
    points = [(row, panel.figure(float(row[panel.column]))) for row in rows if row[panel.column]]
    # A figure far above all others is drawn at the top, so that it does not flatten them.
    usual = statistics.median(value for _, value in points)
    highest = 1.15 * max(value for _, value in points if value < 5 * usual)
    bottom = top + PANEL_HEIGHT - TITLE_HEIGHT

    def height(value: float) -> float:
        return bottom - (bottom - top - 6) * min(value / highest, 1)

    yield f'<g font-weight="bold">{text(LEFT, top, f"{panel.name}, {panel.unit}", colour=INK)}</g>'
    stride = next(size for size in (10, 20, 50, 100, 200, 500, math.ceil(highest / 5)) if highest / size <= 5)
    for tick in range(0, math.ceil(highest), stride):
        yield f'<path d="M{LEFT} {height(tick):.0f}H{WIDTH - RIGHT}" stroke="{GRID}"/>'
        yield text(LEFT - 6, height(tick) + 4, str(tick), "end")
    step_at = {step["commit"]: step for step in steps_of(panel, steps)}
    labels: list[tuple[float, float]] = []
    for (older, before), (newer, after) in pairwise(points):
        x, step = across(day(newer)), step_at.get(newer["commit"])
        path = f"M{across(day(older)):.1f} {height(before):.1f}L{x:.1f} {height(after):.1f}"
        if step is None:
            yield f'<path d="{path}" stroke="{LINE}" stroke-width="1.5"/>'
            continue
        colour = WORSE if step["change"] > 0 else BETTER
        dashes = ' stroke-dasharray="5 3"' if step["commits"] > 1 else ""
        yield f'<path d="{path}" stroke="{colour}" stroke-width="3"{dashes}/>'
        # Labels stand below the line, each under any that it would cover.
        near = [value for row, value in points if abs(across(day(row)) - x) < LABEL_WIDTH / 2]
        y = height(min(near)) + LABEL_HEIGHT + 2
        while any(abs(x - other_x) < LABEL_WIDTH and abs(y - other_y) < LABEL_HEIGHT for other_x, other_y in labels):
            y += 1
        labels.append((x, y))
        place = step["commit"][:9] if step["commits"] == 1 else "a range"
        middle = max(x, LEFT + LABEL_WIDTH / 2)
        yield text(middle, y, f"{place} {panel.change(step['change']):+.0%}", "middle", colour)
    for row, value in points:
        yield f'<circle cx="{across(day(row)):.1f}" cy="{height(value):.1f}" r="2" fill="{LINE}"/>'


def chart(rows: list[Row], steps: list[Step]) -> Iterator[str]:
    first, last, height = day(rows[0]), day(rows[-1]), len(PANELS) * PANEL_HEIGHT + TITLE_HEIGHT

    def across(time: date) -> float:
        return LEFT + (WIDTH - LEFT - RIGHT) * ((time - first) / (last - first))

    font = 'font-family="sans-serif" font-size="11"'
    yield f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {height}" {font}>'
    yield f'<rect width="{WIDTH}" height="{height}" fill="#fff"/>'
    for number, panel in enumerate(PANELS):
        yield from draw_panel(panel, TITLE_HEIGHT + number * PANEL_HEIGHT, rows, steps, across)
    quarters = (date(year, month, 1) for year in range(first.year, last.year + 1) for month in (1, 4, 7, 10))
    yield from (text(across(time), height - 10, f"{time:%b %Y}", "middle") for time in quarters if first <= time <= last)
    yield "</svg>"


def table(rows: list[Row], steps: list[Step]) -> Iterator[str]:
    yield "| Date | Commit | Figure | Change | 95% interval |\n|---|---|---|--:|---|"
    for row in rows:
        for panel in PANELS:
            for step in (each for each in steps_of(panel, steps) if each["commit"] == row["commit"]):
                place = step["commit"][:9]
                if step["commits"] > 1:
                    place = f"{step['previous'][:9]}..{place}, {step['commits']} commits"
                low, high = sorted(map(panel.change, step["interval"]))
                size = f"{panel.change(step['change']):+.0%} | {low:+.0%} to {high:+.0%}"
                yield f"| {day(row)} | {place} | {panel.name} | {size} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("svg", type=Path)
    args = parser.parse_args()
    report = subprocess.check_output(["llamatrack", "report", "--json", "--out", args.folder])
    steps = [step for step in json.loads(report)["change_points"] if step["bisected"]]
    with open(args.folder / "results.csv", encoding="utf-8-sig", newline="") as file:
        rows = [row for row in csv.DictReader(file) if row["status"] == "ok"]
    args.svg.write_text("\n".join(chart(rows, steps)) + "\n", encoding="utf-8")
    print("\n".join(table(rows, steps)))


if __name__ == "__main__":
    main()
