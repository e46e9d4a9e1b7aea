#!/usr/bin/env python3
"""Compares real models with their twins: prompt speed, generation speed and peak memory.

Needs llamatrack on the PATH. Runs of the model and its twin alternate, in both orders, with one thread.
It exits with 1 if a twin's figure is more than 5% from its model's.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

TOLERANCE = 0.05
FIGURES = ["prompt tokens/s", "generated tokens/s", "peak MiB"]


def measure(bench: Path, model: Path, arguments: list[str]) -> list[list[float]]:
    """Every sample of each of the figures, from one run of llama-bench."""
    command = [str(bench), "-m", str(model), "-t", "1", "-ngl", "0", "-o", "json", *arguments]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as child:
        assert child.stdout
        output = child.stdout.read()
        _, status, usage = os.wait4(child.pid, 0)
    if status != 0:
        sys.exit(f"this failed: {' '.join(command)}")
    prompt, generation = json.loads(output)
    units_in_a_mib = 2**20 if sys.platform == "darwin" else 2**10
    return [prompt["samples_ts"], generation["samples_ts"], [usage.ru_maxrss / units_in_a_mib]]


def best(samples: list[float]) -> float:
    """The mean of the highest tenth. Other work on the machine only ever slows a run."""
    return statistics.mean(sorted(samples)[-max(1, len(samples) // 10) :])


def compare(bench: Path, real: Path, twin: Path, rounds: int, arguments: list[str]) -> bool:
    samples: dict[Path, list[list[float]]] = {model: [[] for _ in FIGURES] for model in (real, twin)}
    for index in range(rounds):
        for model in (real, twin) if index % 2 == 0 else (twin, real):
            for known, new in zip(samples[model], measure(bench, model, arguments), strict=True):
                known.extend(new)
    print(f"{real.name} in {bench}")
    holds = True
    for figure, of_real, of_twin in zip(FIGURES, samples[real], samples[twin], strict=True):
        change = best(of_twin) / best(of_real) - 1
        print(f"  {figure:<20} real {best(of_real):7.1f}   twin {best(of_twin):7.1f}   {change:+.1%}", flush=True)
        holds &= abs(change) <= TOLERANCE
    return holds


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", type=Path, nargs="+", metavar="MODEL", help="a GGUF file")
    parser.add_argument("--bench", type=Path, action="append", required=True, help="a llama-bench program; repeats")
    parser.add_argument("--rounds", type=int, default=10, help="runs of each model and of its twin")
    parser.add_argument("--arguments", default="-p 32 -n 4 -r 8", help="for llama-bench: one prompt and one generation")
    options = parser.parse_args()
    holds = True
    for real in options.models:
        # On another file system the twin would be mapped in other pages.
        with tempfile.TemporaryDirectory(dir=real.parent) as folder:
            twin = Path(folder) / "twin.gguf"
            synth = ["llamatrack", "model", "synth", "--like", str(real), "--output", str(twin)]
            subprocess.run(synth, check=True, stdout=subprocess.DEVNULL)
            for bench in options.bench:
                holds &= compare(bench, real, twin, options.rounds, options.arguments.split())
    return 0 if holds else 1


if __name__ == "__main__":
    sys.exit(main())
