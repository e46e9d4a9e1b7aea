#!/usr/bin/env python3
"""Compares real models with their twins: prompt speed, generation speed and peak memory.

Needs Linux, and llamatrack on the PATH. A model and its twin run at once on one core, so the scheduler alternates
them and both meet the same machine. Speed is tokens for each second of CPU time, less that of loading.
It exits with 1 if a twin's median is more than 5% from its model's.
"""

import argparse
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from resource import struct_rusage

TOLERANCE = 0.05
PROMPT_TOKENS, GENERATED_TOKENS = 96, 48
FIGURES = ["prompt tokens/s", "generated tokens/s", "peak MiB"]


def run_together(bench: Path, models: list[Path], prompt: int, generated: int) -> list[struct_rusage]:
    arguments = ["-t", "1", "-ngl", "0", "-r", "1", "-p", str(prompt), "-n", str(generated)]
    commands = [[str(bench), "-m", str(model), *arguments] for model in models]
    children = [subprocess.Popen(line, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) for line in commands]
    outcomes = [os.wait4(child.pid, 0) for child in children]
    for line, (_, status, _) in zip(commands, outcomes, strict=True):
        if status != 0:
            sys.exit(f"this failed: {' '.join(line)}")
    return [usage for _, _, usage in outcomes]


def cpu_s(usage: struct_rusage) -> float:
    return usage.ru_utime + usage.ru_stime


def measure(bench: Path, models: list[Path]) -> dict[Path, list[float]]:
    """One value of each figure for each model."""
    # Where a file's pages happen to lie in memory can change its speed by more than the tolerance.
    with tempfile.TemporaryDirectory() as folder:
        copies = [shutil.copyfile(model, Path(folder) / f"{index}.gguf") for index, model in enumerate(models)]
        loads = run_together(bench, copies, 0, 1)
        prompts = run_together(bench, copies, PROMPT_TOKENS, 1)
        generations = run_together(bench, copies, 0, 1 + GENERATED_TOKENS)
    return {
        model: [
            # llama-bench warms up with the whole prompt.
            2 * PROMPT_TOKENS / (cpu_s(prompt) - cpu_s(load)),
            GENERATED_TOKENS / (cpu_s(generation) - cpu_s(load)),
            prompt.ru_maxrss / 1024,
        ]
        for model, load, prompt, generation in zip(models, loads, prompts, generations, strict=True)
    }


def compare(bench: Path, real: Path, twin: Path, count: int) -> bool:
    rounds = [measure(bench, [real, twin] if index % 2 == 0 else [twin, real]) for index in range(count)]
    print(f"{real.name} in {bench}")
    holds = True
    for index, figure in enumerate(FIGURES):
        of_real = statistics.median(values[real][index] for values in rounds)
        changes = [values[twin][index] / values[real][index] - 1 for values in rounds]
        change = statistics.median(changes)
        spread = f"{min(changes):+.1%} to {max(changes):+.1%}"
        print(f"  {figure:<20} real {of_real:7.1f}   twin {change:+.1%}   ({spread})", flush=True)
        holds &= abs(change) <= TOLERANCE
    return holds


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", type=Path, nargs="+", metavar="MODEL", help="a GGUF file")
    parser.add_argument("--bench", type=Path, action="append", required=True, help="a llama-bench program; repeats")
    parser.add_argument("--rounds", type=int, default=6, help="measurements of each model and of its twin")
    options = parser.parse_args()
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    holds = True
    for real in options.models:
        with tempfile.TemporaryDirectory() as folder:
            twin = Path(folder) / "twin.gguf"
            synth = ["llamatrack", "model", "synth", "--like", str(real), "--output", str(twin)]
            subprocess.run(synth, check=True, stdout=subprocess.DEVNULL)
            for bench in options.bench:
                holds &= compare(bench, real, twin, options.rounds)
    return 0 if holds else 1


if __name__ == "__main__":
    sys.exit(main())
