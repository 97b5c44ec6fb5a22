"""Compares our verdicts with the real kube-scheduler's. Exits 1 on a disagreement, or if a filter went untested."""

import argparse
import json
import tempfile
from collections import Counter
from collections.abc import Callable, Collection
from functools import partial
from pathlib import Path

from rich.console import Console
from rich.progress import track
from rich.table import Column, Table

from simulations.agreement.comparison import AT_STAKE, Tally
from simulations.agreement.device_comparison import DeviceTally
from simulations.agreement.device_scenario import device_scenario
from simulations.agreement.hardware import LATER_GATES
from simulations.agreement.oracle import Answer, Oracle, oracle
from simulations.agreement.scenario import scenario
from simulations.exiting import run_and_exit
from simulations.objects import Json
from simulations.tools import KUBERNETES_RELEASES

_CONSOLE = Console(markup=False, highlight=False, soft_wrap=True)


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m simulations.agreement", description=__doc__)
    parser.add_argument("--kubernetes", nargs="+", default=["1.34", "1.30"], choices=KUBERNETES_RELEASES)
    parser.add_argument("--seed", type=int, default=0, help="of the first cluster (default: 0)")
    parser.add_argument("--clusters", type=int, default=50, help="500 to 800 verdicts each (default: 50)")
    parts: dict[str, Callable[[str, range], bool]] = {
        "filters": _agrees,
        "devices": partial(_agrees_on_devices, gates=False),
        "gated-devices": partial(_agrees_on_devices, gates=True),
    }
    parser.add_argument("--only", action="append", choices=parts, help="repeatable; default: all. Devices need 1.34")
    options = parser.parse_args()
    seeds = range(options.seed, options.seed + options.clusters)
    runs = [(part, version) for version in options.kubernetes for part in options.only or parts]
    results = [parts[part](version, seeds) for part, version in runs if part == "filters" or version >= "1.34"]
    return 0 if results and all(results) else 1


def _agrees(version: str, seeds: range) -> bool:
    """Compare verdicts on one Kubernetes version and print the tally. True if all agree and every filter was tested."""
    tally = Tally()
    with oracle(version) as scheduler:
        _compare(scheduler, scenario, seeds, tally, f"--only filters --kubernetes {version}")
    columns = {"Passed": tally.passed, "Refused": tally.refused, "Refused alone": tally.refused_alone}
    _print_table("Filter", AT_STAKE, columns)
    return _conclude(f"Kubernetes {scheduler.release}", tally, seeds)


def _agrees_on_devices(version: str, seeds: range, gates: bool) -> bool:
    tally, part = DeviceTally(gates), "gated-devices" if gates else "devices"
    with oracle(version, LATER_GATES if gates else ()) as scheduler:
        _compare(
            scheduler, partial(device_scenario, gates=gates), seeds, tally, f"--only {part} --kubernetes {version}"
        )
    _print_table("A pod with", tally.features, {"Accepted": tally.accepted, "Refused for devices": tally.refused})
    _print_table("Flaw", sorted(tally.flawed), {"Pods": tally.flawed})
    _print_table("No verdict", sorted(tally.unmodelled), {"Pods": tally.unmodelled})
    _CONSOLE.print(f"Counted apart, for a fault that the scheduler did not get to: {tally.cautious} pods")
    return _conclude(f"Kubernetes {scheduler.release}, {part}", tally, seeds)


def _compare(
    scheduler: Oracle, build: Callable[[int], list[Json]], seeds: range, tally: Tally | DeviceTally, flags: str
) -> None:
    for seed in track(seeds, f"Kubernetes {scheduler.release}", transient=True, console=_CONSOLE):
        answer, known = scheduler.ask(build(seed)), len(tally.disagreements)
        tally.add(seed, answer, scheduler.minor_version)
        if new := tally.disagreements[known:]:
            _CONSOLE.print(*new, sep="\n")
            _CONSOLE.print(f"  again: {flags} --seed {seed} --clusters 1; objects: {_keep(answer)}")


def _print_table(title: str, names: Collection[str], columns: dict[str, Counter[str]]) -> None:
    table = Table(title, *(Column(each, justify="right") for each in columns), box=None)
    for name in names:
        table.add_row(name, *(f"{each[name]:,}" for each in columns.values()))
    if names:
        _CONSOLE.print(table)


def _conclude(title: str, tally: Tally | DeviceTally, seeds: range) -> bool:
    _CONSOLE.print(
        f"{title}: {tally.verdicts:,} verdicts ({tally.fits:,} fit) on {len(seeds)} clusters, "
        f"{len(tally.disagreements):,} disagreements"
    )
    if tally.unseen():
        _CONSOLE.print(f"Not seen both passing and refusing alone: {', '.join(tally.unseen())}. Try more --clusters.")
    return not tally.disagreements and not tally.unseen()


def _keep(answer: Answer) -> Path:
    """Save the cluster's objects as a snapshot that `rescheduler explain` can read, and return its path."""
    path = Path(tempfile.mkdtemp(prefix="disagreement-"), "snapshot.json")
    path.write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": answer.stored}))
    return path


if __name__ == "__main__":
    run_and_exit(main)
