"""Benchmark helpers: the location of the real data, timing, and Markdown tables."""

import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

SHARED_DATA = Path(__file__).resolve().parents[2] / "shared" / "data"


class Cost(NamedTuple):
    """Resource usage of a process tree. `peak_mb` is the maximum resident set size of any one process."""

    wall_s: float
    cpu_s: float
    peak_mb: float


def measure_cpu_s(call, *, repeat_count=5):
    """Return the minimum CPU time of `call`, summed over threads, in `repeat_count` calls after a warm-up."""
    call()
    times_s = []
    for _ in range(repeat_count):
        start_s = time.process_time()
        call()
        times_s.append(time.process_time() - start_s)
    return min(times_s)


# A child inherits its parent's peak memory, so a small intermediate process takes the measurement.
_MEASURE_SCRIPT = """
import resource, subprocess, sys, time
start_s = time.perf_counter()
status = subprocess.call(sys.argv[1:], stdout=subprocess.DEVNULL)
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
print(time.perf_counter() - start_s, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)
sys.exit(status)
"""


def run_process(*command, cwd=None):
    """Run `command` and return its `Cost`. Raise RuntimeError if its exit status is not 0."""
    wrapper = [sys.executable, "-S", "-c", _MEASURE_SCRIPT, *map(str, command)]
    process = subprocess.run(wrapper, cwd=cwd, capture_output=True, text=True, check=False)
    if process.returncode:
        raise RuntimeError(f"{command} exited with status {process.returncode}:\n{process.stderr}")
    return Cost(*map(float, process.stdout.split()))


def run_geoannot(*arguments, cwd=None):
    """Run ``geoannot`` with `arguments` in a subprocess, and return its `Cost`."""
    return run_process(sys.executable, "-m", "geoannot", *arguments, cwd=cwd)


def print_table(title, rows):
    """Print `rows`, dictionaries with identical keys, as a Markdown table."""
    print(f"\n### {title}\n")
    for cells in (rows[0], ["---"] * len(rows[0]), *(row.values() for row in rows)):
        print("| " + " | ".join(_format_cell(value) for value in cells) + " |", flush=True)


def _format_cell(value):
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
    return "" if value is None else str(value)
