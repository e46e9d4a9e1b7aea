#!/usr/bin/env python3
"""Compares the noise of a duel in lockstep with that of one back to back, on two prebuilt programs.

The two pairings take turns, so both meet the same machine. Needs llamatrack on the PATH.
"""

import argparse
import json
import math
import multiprocessing
import os
import random
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

PAIRINGS = ("back-to-back", "lockstep")


def be_a_bursty_neighbour(seed: int) -> None:
    """Computes and copies memory for up to two seconds, rests for as long, and so on."""
    draws = random.Random(seed)
    block = bytes(32 << 20)
    while True:
        end = time.monotonic() + draws.uniform(0.1, 2)
        while time.monotonic() < end:
            bytearray(block)
        time.sleep(draws.uniform(0.1, 2))


def some_duels(options: argparse.Namespace, pairing: str) -> list[float]:
    """The logarithm of B over A in each duel of one short `compare`, even those that lockstep's proof set aside."""
    with tempfile.TemporaryDirectory() as out:
        flags = ["--pairing", pairing, "--out", out, "--metric", options.metric, "--min-effect", "0.01", "--json"]
        command = ["llamatrack", "compare", options.a, options.b, "--budget", options.slice, *flags, *options.more]
        ended = subprocess.run(command, capture_output=True, text=True, check=False)
        if not ended.stdout:
            raise SystemExit(f"there were no duels in {pairing}:\n{ended.stderr}")
        b = json.loads(ended.stdout)["b"]
        lines = [json.loads(line) for file in Path(out, "journal").iterdir() for line in file.read_text().splitlines()]
    runs = [line["run"] for line in lines if "run" in line]
    runs = [run for run in runs if run["status"] == "ok" and run.get("pairing", "back-to-back") == pairing]
    runs = [run for run in runs if pairing == "lockstep" or isinstance(run["purpose"], dict)]
    figures = [(run["commit"]["id"] == b, run["metrics"][options.metric]) for run in runs]
    # The runs of a duel are stored one after the other. Where a program meets itself, the sort keeps their order.
    pairs = (sorted(duel, key=lambda run: run[0]) for duel in zip(figures[::2], figures[1::2]))
    results = [math.log(second / first) for (_, first), (_, second) in pairs]
    if not results:
        raise SystemExit(f"no duel in {pairing} gave figures: {json.loads(ended.stdout).get('why')}")
    return results


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("a")
    parser.add_argument("b")
    parser.add_argument("--duels", type=int, default=24, help="the least number of each kind")
    parser.add_argument("--slice", default="20s", help="how long one pairing has the machine")
    parser.add_argument("--metric", default="token_ms")
    parser.add_argument("--neighbours", type=int, default=0, help="how many bursty processes run meanwhile")
    parser.add_argument("--only", choices=PAIRINGS, help="print this pairing's duels, one to a line, and no table")
    options, options_for_compare = parser.parse_known_args()
    options.more = options_for_compare

    for seed in range(options.neighbours):
        multiprocessing.Process(target=be_a_bursty_neighbour, args=[seed], daemon=True).start()
    results: dict[str, list[float]] = {pairing: [] for pairing in ([options.only] if options.only else PAIRINGS)}
    while min(map(len, results.values())) < options.duels:
        for pairing, duels in results.items():
            duels.extend(some_duels(options, pairing))
    if options.only:
        print("\n".join(f"{result:.5f}" for result in results[options.only]))
        return
    for pairing, duels in results.items():
        mean, deviation = 100 * statistics.mean(duels), 100 * statistics.stdev(duels)
        error = deviation / math.sqrt(len(duels))
        print(f"{pairing}: {len(duels)} duels, mean {mean:+.2f}% ± {error:.2f}, deviation {deviation:.2f}%")
    back_to_back, lockstep = map(statistics.variance, results.values())
    print(f"the variance is {back_to_back / lockstep:.0f} times lower in lockstep, at a load of {os.getloadavg()[0]:.1f}")


if __name__ == "__main__":
    main()
