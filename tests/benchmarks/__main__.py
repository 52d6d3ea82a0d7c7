"""python -m tests.benchmarks [NAME...] [--quick] [--release CHECKOUT]"""

import importlib
import tempfile
import time
from pathlib import Path

import click

from tests.benchmarks.harness import BenchmarkContext, start_benchmark_run

# Each name is a module in this package with a docstring and a function `run_benchmark(context)`.
BENCHMARKS = [
    "ingest",
    "sustained",
    "contention",
    "flood",
    "polling",
    "startup",
    "exports",
    "formats",
    "maintenance",
    "recrawls",
    "listing",
    "crawl_count",
    "audit",
    "window",
    "features",
]
_OPT_IN_BENCHMARKS = ["soak"]  # Takes 20 minutes, so it runs only if it is named.


@click.command()
@click.argument("names", nargs=-1, type=click.Choice(BENCHMARKS + _OPT_IN_BENCHMARKS))
@click.option("--quick", is_flag=True, help="Smoke test: small inputs and one round.")
@click.option(
    "--keep",
    "cache_directory",
    type=click.Path(file_okay=False, path_type=Path),
    help="Cache the large stores in this directory, and reuse those that it contains.",
)
@click.option(
    "--release",
    "release_directory",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="A checkout of another version, which `ingest`, `sustained`, `startup` and `recrawls` also measure.",
)
def main(names, quick, cache_directory, release_directory):
    """Print each metric with its baseline from the same run. Page text comes from tests.benchmarks.corpus."""
    missed_targets = []
    with start_benchmark_run(quick) as run_context:
        run_directory = run_context.temporary_directory
        for name in names or BENCHMARKS:
            module = importlib.import_module(f"tests.benchmarks.{name}")
            click.secho(f"\n{name}: {module.__doc__.splitlines()[0]}", bold=True)
            started_at = time.monotonic()
            with tempfile.TemporaryDirectory(dir=run_directory) as benchmark_directory:
                context = BenchmarkContext(
                    quick,
                    Path(benchmark_directory),
                    (cache_directory or run_directory).resolve(),
                    release_directory and {"PYTHONPATH": str(release_directory.resolve())},
                )
                module.run_benchmark(context)
            click.echo(f"  ({time.monotonic() - started_at:.0f} s)")
            missed_targets += [f"{name}: {label}" for label in context.missed_targets]
    if quick:
        click.echo("\nThe targets apply to the full input sizes, so --quick verifies none of them.")
    click.echo("\n  ".join(["\nMissed:", *missed_targets]) if missed_targets else "\nNo target was missed.")


if __name__ == "__main__":
    main()
