"""Runs the benchmarks one after another, and prints each figure beside its target. Linux only."""

import argparse
from collections.abc import Callable

from simulations.benchmarks import cache, gpus, live, offline
from simulations.exiting import run_and_exit


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m simulations.benchmarks", description=__doc__)
    parser.add_argument("--churn-minutes", type=float, default=10)
    parts: dict[str, Callable[[], None]] = {
        "loading": offline.loading,
        "planning": offline.planning,
        "drill": offline.drilling,
        "explain": offline.explaining,
        "crowd": offline.crowding,
        "drain": offline.draining,
        "growth": offline.growing,
        "gpus": gpus.claiming,
        "live": live.beside_the_scheduler,
        "burst": live.burst,
        "cache": lambda: cache.caching(arguments.churn_minutes),
    }
    parser.add_argument("--only", action="append", choices=parts, help="repeatable; default: all")
    arguments = parser.parse_args()
    for name in arguments.only or parts:
        print(f"# {name}", flush=True)
        parts[name]()


run_and_exit(main)
