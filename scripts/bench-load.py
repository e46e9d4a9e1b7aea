#!/usr/bin/env python3
"""Measures `llamatrack load` on a mock with known delays, beside a Python client and LoadGen.

Needs cc, GNU time and llamatrack on the PATH, and the packages requests and mlcommons-loadgen.
"""

import json
import re
import resource
import subprocess
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import mlperf_loadgen as loadgen
import requests

TTFT_MS, TOKEN_MS = 100, 20
MOCK = Path(__file__).parent.parent / "fixtures/fake-llama/server.c"
QUERY_TOKENS = 4
# Offline keeps every stream busy, and with many the Python client's own CPU time would set the pace.
STREAMS = {"SingleStream": 1, "Offline": 8, "Server": 64}


@contextmanager
def mock(work: Path) -> Iterator[str]:
    (work / "ggml.h").write_text(f"#define TTFT_MS {TTFT_MS}\n#define TOKEN_MS {TOKEN_MS}\n")
    subprocess.run(["cc", "-O2", "-pthread", "-I", work, MOCK, "-o", work / "mock"], check=True)
    with subprocess.Popen([work / "mock", "0"], stdout=subprocess.PIPE, text=True) as server:
        assert server.stdout
        try:
            yield f"http://127.0.0.1:{int(server.stdout.readline())}"
        finally:
            server.kill()


def cpu_s(who: int) -> float:
    usage = resource.getrusage(who)
    return usage.ru_utime + usage.ru_stime


def ours(url: str, tokens: int, flags: str) -> tuple[dict[str, Any], float, int]:
    """The summary, the CPU seconds and the peak RSS in KB."""
    lengths = f"--mean-output-tokens {tokens} --stddev-output-tokens 0"
    command = f"time --format %M llamatrack load --json --url {url} {lengths} {flags}"
    before = cpu_s(resource.RUSAGE_CHILDREN)
    done = subprocess.run(command.split(), capture_output=True, text=True, check=True)
    return json.loads(done.stdout), cpu_s(resource.RUSAGE_CHILDREN) - before, int(done.stderr.split()[-1])


def python_request(url: str, tokens: int) -> list[float]:
    """When each token came."""
    body = {"messages": [{"role": "user", "content": "go on " * 275}], "max_tokens": tokens, "stream": True}
    with requests.post(f"{url}/v1/chat/completions", json=body, stream=True, timeout=60) as response:
        events = (line[6:] for line in response.iter_lines(chunk_size=None) if line.startswith(b"data: {"))
        return [time.monotonic() for event in events if json.loads(event)["choices"][0]["delta"]["content"]]


def report_accuracy_and_cost(url: str) -> None:
    for streams, count, tokens in [(1, 20, 20), (64, 256, 200), (1000, 1000, 200)]:
        summary, cpu, peak_kb = ours(url, tokens, f"--concurrency {streams} --requests {count}")
        ttft, tpot = 1e3 * summary["results_ttft_s_quantiles_p50"], summary["results_tpot_ms_quantiles_p50"]
        print(f"{streams} streams: TTFT {ttft:.2f} of {TTFT_MS} ms, TPOT {tpot:.2f} of {TOKEN_MS} ms,", end=" ")
        print(f"{peak_kb / 1024:.0f} MiB, {summary['results_number_errors']} errors")
        if streams == 64:
            before = cpu_s(resource.RUSAGE_SELF)
            with ThreadPoolExecutor(streams) as pool:
                streamed = sum(map(len, pool.map(python_request, [url] * count, [tokens] * count)))
            each = [1e6 * seconds / streamed for seconds in (cpu, cpu_s(resource.RUSAGE_SELF) - before)]
            print(f"  CPU for a token: {each[0]:.1f} µs, Python {each[1]:.1f} µs: {each[0] / each[1]:.2f} of it")


def run_loadgen(url: str, scenario: str, conf: Path, out: Path) -> None:
    def answer(query: int) -> None:
        python_request(url, QUERY_TOKENS)
        loadgen.QuerySamplesComplete([loadgen.QuerySampleResponse(query, 0, 0)])

    settings, logs = loadgen.TestSettings(), loadgen.LogSettings()
    settings.scenario, settings.mode = getattr(loadgen.TestScenario, scenario), loadgen.TestMode.PerformanceOnly
    settings.FromConfig(str(conf), "mock", scenario, 1)
    logs.log_output.outdir, logs.enable_trace = str(out), False
    with ThreadPoolExecutor(STREAMS[scenario]) as pool:
        system = loadgen.ConstructSUT(lambda queries: [pool.submit(answer, each.id) for each in queries], lambda: None)
        samples = loadgen.ConstructQSL(64, 64, lambda _: None, lambda _: None)
        loadgen.StartTestWithLogSettings(system, samples, settings, logs)
    loadgen.DestroyQSL(samples)
    loadgen.DestroySUT(system)


def verdict(out: Path) -> str:
    text = (out / "mlperf_log_summary.txt").read_text()
    percentiles = re.findall(r"^(?:50|90|99)\.00 percentile latency \(ns\) *: (\d+)", text, re.MULTILINE)
    return " ".join([*re.findall(r"Result is : (\w+)", text), *(f"{int(ns) / 1e6:.1f}" for ns in percentiles)])


def report_agreement(url: str, work: Path) -> None:
    print("verdict, then p50, p90 and p99 in ms")
    for scenario, queries, limit_ms in [
        ("SingleStream", 63, 0),
        ("SingleStream", 64, 0),
        ("Offline", 160, 0),
        ("Server", 458, 300),
        ("Server", 459, 300),
        ("Server", 459, 150),
    ]:
        conf = work / "user.conf"
        keys = {"min_duration": 0, "min_query_count": queries, "target_qps": 50, "target_latency": limit_ms}
        conf.write_text("".join(f"*.{scenario}.{key} = {value}\n" for key, value in keys.items()))
        run_loadgen(url, scenario, conf, work)
        theirs = verdict(work)
        flags = f"--scenario {scenario} --user-conf {conf} --concurrency {STREAMS[scenario]} --out {work}"
        ours(url, QUERY_TOKENS, flags)
        print(f"{scenario}, {queries} queries, limit {limit_ms} ms: LoadGen {theirs}; ours {verdict(work)}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, mock(Path(folder)) as address:
        report_accuracy_and_cost(address)
        report_agreement(address, Path(folder))
