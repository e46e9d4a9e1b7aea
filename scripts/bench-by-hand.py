#!/usr/bin/env python3
"""Times `llamatrack bisect` beside bisecting by hand, on 512 releases of a stand-in for llama-bench on a GPU.

By hand is one run of the whole command for each end and each halving. The stand-in waits for a part of each
run's time and accounts for all of it; llamatrack's own time is added in full. Needs cc and llamatrack on the PATH.

    scripts/bench-by-hand.py [TRIES]
"""

import json
import random
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

SOURCE = Path(__file__).parent.parent / "fixtures/fake-llama/gpu_bench.c"
FIRST, RELEASES = 9000, 512
NOISE = 0.007
# Each case is sped up until its whole command takes about this long.
WHOLE_RUN_S = 3


class Case(NamedTuple):
    arguments: str
    # The stand-in's variables from the culprit on.
    regression: str


CASES = [
    Case("-p 2048 -fa 1", "PROMPT_FACTOR=1.15"),
    Case("-p 2048 -fa 1", "GENERATION_FACTOR=1.15"),
    Case("-p 512,2048 -n 128 -d 0,4096,16384,32768", "PROMPT_FACTOR=1.15 FROM_DEPTH=16384"),
    Case("", "GENERATION_FACTOR=1.08"),
    Case("-p 512 -n 0 -r 3", "PROMPT_FACTOR=1.3"),
    Case("-p 4096 -n 256 -fa 0,1", "PROMPT_FACTOR=1.1 GENERATION_FACTOR=1.2"),
    Case("-p 1024 -n 64 -d 0,8192 -r 2", "GENERATION_FACTOR=1.25 FROM_DEPTH=8192"),
]


class Cost(NamedTuple):
    seconds: float
    runs: int
    is_right: bool


def make_releases(folder: Path, bench: Path, case: Case, culprit: int) -> None:
    whole = folder / "whole"
    subprocess.run([bench, *case.arguments.split()], env={"SPEED_UP": "1e9", "LEDGER": str(whole)}, capture_output=True, check=True)
    speed_up = spent(whole)[0] / WHOLE_RUN_S
    (folder / "speed-up").write_text(str(speed_up))
    for build in range(FIRST, FIRST + RELEASES):
        program = folder / f"releases/b{build}/llama-bench"
        program.parent.mkdir(parents=True)
        variables = f"BUILD={build} NOISE={NOISE} SPEED_UP={speed_up} LEDGER={folder}/ledger"
        program.write_text(f'#!/bin/sh\n{variables} {case.regression if build >= culprit else ""} exec {bench} "$@"\n')
        program.chmod(0o755)


def spent(ledger: Path) -> list[float]:
    """The seconds of each run since the last call."""
    seconds = [float(line.split()[0]) for line in ledger.read_text().splitlines()]
    ledger.unlink()
    return seconds


def by_hand(folder: Path, case: Case, culprit: int) -> Cost:
    def rates(build: int) -> list[float]:
        command = [f"{folder}/releases/b{build}/llama-bench", *case.arguments.split()]
        return [row["avg_ts"] for row in json.loads(subprocess.run(command, capture_output=True, check=True).stdout)]

    good, bad = FIRST, FIRST + RELEASES - 1
    before, after = rates(good), rates(bad)
    row = max(range(len(before)), key=lambda row: before[row] / after[row])
    while bad - good > 1:
        middle = (good + bad) // 2
        good, bad = (middle, bad) if rates(middle)[row] > (before[row] + after[row]) / 2 else (good, middle)
    runs = spent(folder / "ledger")
    return Cost(sum(runs), len(runs), bad == culprit)


def by_llamatrack(folder: Path, model: Path, case: Case, culprit: int) -> Cost:
    command = ["llamatrack", "bisect", "--json", "--binaries", "releases", "--cache-dir", "cache"]
    command += ["--good", f"b{FIRST}", "--bad", f"b{FIRST + RELEASES - 1}"]
    command += ["--command", f"llama-bench -m {model} {case.arguments}"]
    started = time.monotonic()
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    elapsed = time.monotonic() - started
    if not done.stdout:
        sys.exit(done.stderr)
    runs = spent(folder / "ledger")
    own_time = elapsed - sum(runs) / float((folder / "speed-up").read_text())
    named = [found["commits"] for found in json.loads(done.stdout)["culprits"]]
    return Cost(sum(runs) + own_time, len(runs), named == [[f"b{culprit}"]])


def play(work: Path, case: Case, tries: int) -> str:
    pairs = []
    for _ in range(tries):
        folder, culprit = Path(tempfile.mkdtemp(dir=work)), random.randrange(FIRST + 1, FIRST + RELEASES)
        make_releases(folder, work / "bench", case, culprit)
        pairs.append((by_hand(folder, case, culprit), by_llamatrack(folder, work / "model.gguf", case, culprit)))
    ratios = [ours.seconds / hand.seconds for hand, ours in pairs]
    cells = [f"`{case.arguments}`", case.regression]
    for side in zip(*pairs):
        seconds, runs = statistics.mean(cost.seconds for cost in side), statistics.mean(cost.runs for cost in side)
        cells.append(f"{seconds:.0f} s, {runs:.0f} runs, {sum(cost.is_right for cost in side)} of {tries} right")
    cells.append(f"{statistics.mean(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})")
    return f"| {' | '.join(cells)} |"


def main() -> None:
    tries = int(sys.argv[1]) if len(sys.argv) > 1 else 3
    with tempfile.TemporaryDirectory() as name, ThreadPoolExecutor(len(CASES)) as pool:
        work = Path(name)
        subprocess.run(["cc", "-O1", SOURCE, "-o", work / "bench"], check=True)
        synth = ["llamatrack", "model", "synth", "--synth", "tiny", "--output", f"{work}/model.gguf"]
        subprocess.run(synth, capture_output=True, check=True)
        print("| Arguments | Regression | By hand | llamatrack | Ratio |\n|---|---|---|---|---|")
        for line in pool.map(lambda case: play(work, case, tries), CASES):
            print(line, flush=True)


main()
