#!/usr/bin/env python3
"""Counts the builds that llamatrack's own chances need to reach known culprits, beside plain halving.

    scripts/bench-suspects.py CULPRITS.json NAME=CLONE...

The file has `cases`, each with `repo` (a NAME), `culprit`, `backend`, `program` and `metric`. Each culprit is put at
a seeded random place in a window of 300 commits. The chances come from `bisect --dry-run`, so nothing is built.
"""

import json
import math
import random
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

WINDOW = 300
SPARE_PROBES = 2
WORKLOADS = {"bench": "llama-bench"}
METRICS = {"generation": "token_ms", "prompt": "prompt_token_ms", "memory": "peak_rss_kb", "load": "load_ms", "sampling": "sample_ms"}


def output(*command: str) -> str:
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def builds(chances: list[float], culprit: int) -> int:
    """With both ends. Each probe splits the chance, as far as plain halving could still finish in time."""
    good, bad, probes = 0, len(chances) - 1, 0
    allowed = math.ceil(math.log2(bad)) + SPARE_PROBES
    while bad - good > 1:
        probes += 1
        widest, half = 2 ** (allowed - probes), sum(chances[good + 1 : bad + 1]) / 2
        places = range(max(good + 1, bad - widest), min(bad - 1, good + widest) + 1)
        _, probe = min((abs(sum(chances[good + 1 : place + 1]) - half), place) for place in places)
        good, bad = (good, probe) if culprit <= probe else (probe, bad)
    return probes + 2


def play(case: dict[str, str], clone: str, cache: str) -> tuple[int, int]:
    line = output("git", "-C", clone, "rev-list", "--first-parent", "--reverse", "HEAD").split()
    at = line.index(case["culprit"])
    start = max(0, min(at - random.Random(case["culprit"]).randint(1, WINDOW), len(line) - 1 - WINDOW))
    window = line[start : start + WINDOW + 1]
    workload = WORKLOADS.get(case["program"], case["program"])
    command = ["llamatrack", "bisect", window[0], window[-1], "--repo", clone, "--cache-dir", cache, "--dry-run", "--json"]
    command += ["--workload", workload, "--metric", METRICS[case["metric"]], "--backend", case["backend"]]
    chances = {suspect["commit"]: suspect["chance"] for suspect in json.loads(output(*command))["suspects"]}
    return builds([chances.get(commit, 0) for commit in window], at - start), builds([1] * len(window), at - start)


def main() -> None:
    clones = dict(argument.split("=", 1) for argument in sys.argv[2:])
    cases = [case for case in json.loads(Path(sys.argv[1]).read_text())["cases"] if case["repo"] in clones]
    counts = []
    with tempfile.TemporaryDirectory() as cache:
        for case in cases:
            counts.append(play(case, clones[case["repo"]], cache))
            print(f"{case['culprit'][:9]}: {counts[-1][0]} builds, and {counts[-1][1]} by halving", flush=True)
    for name, side in zip(["llamatrack", "halving"], zip(*counts)):
        print(f"{name}: {statistics.mean(side):.1f} builds on average, at most {max(side)}, in {len(side)} cases")


main()
