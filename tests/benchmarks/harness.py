"""Shared benchmark code: repeated rounds, metric reporting, and resource usage of child processes."""

import json
import math
import os
import platform
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import apsw
import click
import psutil

from crawlmon.store.database import connect, fetch_value
from crawlmon.system.data_directory import DataDirectory
from crawlmon.system.processes import build_command_line

type Metrics = dict[str, float]

# A child inherits its parent's peak RSS, so the measured command is spawned by this small process.
_LAUNCHER_SCRIPT = """
import os, sys, time
started_at = time.perf_counter()
actions = [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]
_, status, usage = os.wait4(os.posix_spawnp(sys.argv[1], sys.argv[1:], os.environ, file_actions=actions), 0)
print([time.perf_counter() - started_at, usage.ru_utime + usage.ru_stime, usage.ru_maxrss])
sys.exit(os.waitstatus_to_exitcode(status))
"""


@dataclass
class BenchmarkContext:
    is_quick: bool
    temporary_directory: Path  # Initially empty, and deleted after the benchmark.
    cache_directory: Path  # For inputs that are slow to build. Deleted after the run, unless set by --keep.
    release_env: dict[str, str] | None = None  # Makes a command run the checkout that --release names.
    missed_targets: list[str] = field(default_factory=list)

    def select_size[T](self, full_size: T, quick_size: T) -> T:
        return quick_size if self.is_quick else full_size

    def get_version_envs(self) -> dict[str, dict[str, str]]:
        """Return the environment variables that select "crawlmon" and, with --release, "release"."""
        return {"crawlmon": {}} | ({"release": self.release_env} if self.release_env else {})

    @contextmanager
    def create_round_directory(self) -> Iterator[Path]:
        with tempfile.TemporaryDirectory(dir=self.temporary_directory) as directory:
            yield Path(directory)

    def run_rounds(self, *candidates: Callable[[], Metrics], round_count: int = 3) -> list[Metrics]:
        """Interleave `candidates`, so that noise affects all equally. Return the median metrics of each."""
        samples_by_candidate = [defaultdict(list) for _ in candidates]
        for _ in range(self.select_size(round_count, 1)):
            for candidate, samples in zip(candidates, samples_by_candidate, strict=True):
                for name, value in candidate().items():
                    samples[name].append(value)
        return [
            {name: statistics.median(values) for name, values in samples.items()}
            for samples in samples_by_candidate
        ]

    def report_metric(
        self,
        label: str,
        value: float,
        unit: str,
        *,
        baseline: tuple[str, float] | None = None,
        minimum: float | None = None,
        maximum: float | None = None,
    ) -> None:
        """Print `value`. With a `baseline` (name, value), `minimum` and `maximum` apply to the ratio."""
        line = f"  {label:<52}{_format_number(value):>9} {unit:<8}"
        compared_value = value
        target_unit = f" {unit}"
        if baseline:
            baseline_name, baseline_value = baseline
            compared_value = value / baseline_value
            target_unit = "x"
            line += f" {baseline_name}: {_format_number(baseline_value)}"
            line += f", ratio {_format_number(compared_value)}x"
        if minimum is not None or maximum is not None:
            is_met = compared_value <= maximum if minimum is None else compared_value >= minimum
            target = f"at most {maximum:g}" if minimum is None else f"at least {minimum:g}"
            status = click.style("met", fg="green") if is_met else click.style("MISSED", fg="red")
            line += f"  [{target}{target_unit}: {status}]"
            if not is_met:
                self.missed_targets.append(label)
        click.echo(line.rstrip())


@contextmanager
def start_benchmark_run(is_quick: bool) -> Iterator[BenchmarkContext]:
    """Print the hardware, and yield a context whose two directories are one temporary directory."""
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # An installed program uses cached bytecode.
    click.echo(describe_hardware())
    with tempfile.TemporaryDirectory(prefix="crawlmon-benchmarks-") as directory:
        yield BenchmarkContext(is_quick, Path(directory), Path(directory))


def measure_time(callback: Callable[[], object]) -> Metrics:
    """Call `callback`, and return the elapsed `seconds` and the `cpu_seconds` of this process."""
    started_at = time.perf_counter()
    initial_cpu_seconds = time.process_time()
    callback()
    return {
        "seconds": time.perf_counter() - started_at,
        "cpu_seconds": time.process_time() - initial_cpu_seconds,
    }


def run_child(*command: object, env: dict[str, str] | None = None) -> Metrics:
    """Run `command` to completion, and return its `seconds`, `cpu_seconds` and `peak_memory_mb`."""
    process = subprocess.run(
        [sys.executable, "-I", "-S", "-c", _LAUNCHER_SCRIPT, *map(str, command)],
        env=os.environ | (env or {}),
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
    if process.returncode:
        raise RuntimeError(f"{command} failed: {process.stderr}")
    seconds, cpu_seconds, max_rss = json.loads(process.stdout)
    return {
        "seconds": seconds,
        "cpu_seconds": cpu_seconds,
        "peak_memory_mb": max_rss * (1 if sys.platform == "darwin" else 1024) / 1e6,
    }


def run_crawlmon(
    data_directory: DataDirectory, *arguments: object, env: dict[str, str] | None = None
) -> Metrics:
    return run_child(
        *build_command_line(), *arguments, env={"CRAWLMON_HOME": str(data_directory.path)} | (env or {})
    )


def read_process_usage(pid: int) -> Metrics:
    """Return the `cpu_seconds`, `peak_memory_mb` and `current_memory_mb` of process `pid`. Linux only."""
    status = Path(f"/proc/{pid}/status").read_text()
    user_ticks, system_ticks = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    peak_mb, current_mb = (
        int(re.search(rf"{name}:\s*(\d+)", status)[1]) * 1024 / 1e6 for name in ("VmHWM", "VmRSS")
    )
    return {
        "cpu_seconds": (int(user_ticks) + int(system_ticks)) / os.sysconf("SC_CLK_TCK"),
        "peak_memory_mb": peak_mb,
        "current_memory_mb": current_mb,
    }


def list_process_tree(pid: int) -> list[int]:
    """Return `pid` and the ids of its descendants."""
    return [pid, *(child.pid for child in psutil.Process(pid).children(recursive=True))]


def query_value(database_path: Path, sql: str) -> object:
    with closing(connect(database_path)) as db:
        return fetch_value(db, sql)


def describe_hardware() -> str:
    if sys.platform == "darwin":
        processor = subprocess.check_output(["sysctl", "-n", "machdep.cpu.brand_string"], text=True).strip()
    else:
        lscpu_output = subprocess.check_output(["lscpu"], text=True, env=os.environ | {"LC_ALL": "C"})
        processor = re.search(r"Model name:\s*(.*)", lscpu_output)[1]
    memory_gib = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    return (
        f"{os.process_cpu_count()} cores of {processor} ({platform.machine()}), {memory_gib:.0f} GiB, "
        f"{platform.system()}, Python {platform.python_version()}, SQLite {apsw.sqlite_lib_version()}. "
        f"Load before the run: {os.getloadavg()[0]:.1f}"
    )


def _format_number(value: float) -> str:
    """Format `value` with three significant digits, or as an integer if it has more."""
    return f"{value:,.{max(2 - math.floor(math.log10(abs(value))), 0) if value else 0}f}"
