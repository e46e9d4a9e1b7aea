#!/usr/bin/env python3
"""Gives the CPU time of `llamatrack bisect` beside that of `git bisect run` with ccache, both from empty caches.

git's side builds and runs both ends, and calls a commit bad if its figure is nearer to the bad end's. The figure is
the run's peak memory, or what --figure finds in its output. Needs Linux, ccache and llamatrack on the PATH.

    scripts/bench-git-bisect.py REPO GOOD BAD --build 'make -j2 bench' --run './bench' -- LLAMATRACK_FLAGS...
"""

import argparse
import contextlib
import ctypes
import json
import os
import re
import resource
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

PR_SET_CHILD_SUBREAPER = 36
MOST_RUN_S = 60


class Cost(NamedTuple):
    cpu_s: float
    builds: int
    culprits: list[str]


def cpu_of_children() -> float:
    """With that of the orphans, such as compilers that were killed."""
    with contextlib.suppress(ChildProcessError):
        while True:
            os.wait()
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def figure(options: argparse.Namespace, tree: Path, variables: dict[str, str]) -> float | None:
    """Builds and runs what is checked out. It is None for a commit to skip."""
    if subprocess.run(options.build, shell=True, cwd=tree, env=variables, capture_output=True, check=False).returncode:
        return None
    with tempfile.TemporaryFile() as output:
        command = ["timeout", str(MOST_RUN_S), "sh", "-c", options.run]
        child = subprocess.Popen(command, cwd=tree, stdin=subprocess.DEVNULL, stdout=output, stderr=output)
        _, status, usage = os.wait4(child.pid, 0)
        output.seek(0)
        found = re.findall(options.figure or "", output.read().decode(errors="replace"))
    if status or not found:
        return None
    return float(found[-1]) if options.figure else usage.ru_maxrss


def by_git(options: argparse.Namespace, work: Path) -> Cost:
    """It gives git the verdicts itself, in the order in which `git bisect run` would ask for them."""
    tree = work / "tree"
    subprocess.run(["git", "clone", "--quiet", "--shared", "--no-checkout", options.repo, tree], check=True)
    variables = {**os.environ, "PATH": f"/usr/lib/ccache:{os.environ['PATH']}", "CCACHE_DIR": str(work / "ccache")}

    def git(*words: str) -> str:
        return subprocess.run(["git", *words], cwd=tree, capture_output=True, text=True, check=False).stdout

    started, levels = cpu_of_children(), []
    for end in options.good, options.bad:
        git("checkout", "--force", end)
        levels.append(figure(options, tree, variables) or sys.exit(f"{end} does not build or run"))
    said, builds = git("bisect", "start", "--first-parent", options.bad, options.good), 2
    while "first bad commit" not in said:
        value, builds = figure(options, tree, variables), builds + 1
        verdict = "skip" if value is None else "good" if abs(value - levels[0]) < abs(value - levels[1]) else "bad"
        print(git("rev-parse", "--short", "HEAD").strip(), value, verdict, "between", levels, file=sys.stderr)
        said = git("bisect", verdict)
    return Cost(cpu_of_children() - started, builds, re.findall(r"(?m)^[0-9a-f]{40}", said))


def by_llamatrack(options: argparse.Namespace, work: Path) -> Cost:
    command = ["llamatrack", "bisect", options.good, options.bad, "--repo", options.repo, "--json"]
    command += ["--out", str(work / "results"), "--cache-dir", str(work / "cache"), *options.flags]
    started = cpu_of_children()
    verdict = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=False).stdout)
    culprits = [commit for found in verdict["culprits"] for commit in found["commits"]]
    return Cost(cpu_of_children() - started, verdict["builds"], culprits)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    for name in "repo", "good", "bad":
        parser.add_argument(name)
    parser.add_argument("--build", required=True)
    parser.add_argument("--run", required=True)
    parser.add_argument("--figure", help="a regular expression with one group")
    parser.add_argument("flags", nargs="*")
    options = parser.parse_intermixed_args()
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1)
    with tempfile.TemporaryDirectory() as work:
        ours, theirs = by_llamatrack(options, Path(work)), by_git(options, Path(work))
    for name, cost in ("git", theirs), ("llamatrack", ours):
        print(f"{name}: {cost.cpu_s:.0f} CPU s, {cost.builds} builds, {' '.join(each[:9] for each in cost.culprits)}")
    print(f"ratio: {ours.cpu_s / theirs.cpu_s:.2f}")
    sys.exit(ours.culprits != theirs.culprits)


main()
