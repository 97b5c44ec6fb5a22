"""Compares plans with what then happens. Exits 1 on any harm, or if under 99% of the victims said to land run."""

import argparse
import tempfile
from collections import Counter
from functools import cache
from pathlib import Path

from rich.console import Console
from rich.progress import track
from rich.table import Column, Table

from simulations.control_plane import ControlPlane
from simulations.exiting import run_and_exit
from simulations.outages import Outage, summary
from simulations.outcomes.batch import ControllerFailed, run_batch
from simulations.outcomes.judgement import Count, Kind, Tally
from simulations.outcomes.scattered import FIRST_SCATTERED, scattered
from simulations.outcomes.scenario import scenario
from simulations.outcomes.set_up import CONTROLLERS
from simulations.unkind import SLOWEST_SECONDS

_BATCH = 15  # clusters at once: they share the wait for Jobs to replace their pods, but each plan sees them all
_PER_SCATTERED = 5  # clusters for each further one whose room is scattered


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m simulations.outcomes", description=__doc__)
    of_seed = f"of the first cluster. From {FIRST_SCATTERED} on, their room is scattered and needs chains (default: 0)"
    of_clusters = f"below that seed, every {_PER_SCATTERED} bring one more whose room is scattered (default: 300)"
    parser.add_argument("--seed", type=int, default=0, help=of_seed)
    parser.add_argument("--clusters", type=int, default=300, help=of_clusters)
    options = parser.parse_args()
    if options.seed < 0 or options.clusters < 1:
        parser.error("--seed must be at least 0, and --clusters at least 1")
    seeds = list(range(options.seed, options.seed + options.clusters))
    if seeds[-1] < FIRST_SCATTERED:
        seeds += [FIRST_SCATTERED + seed for seed in seeds[: len(seeds) // _PER_SCATTERED]]

    tally, console = Tally(), Console(markup=False, highlight=False, soft_wrap=True)
    outages: list[Outage] = []
    for first in track(range(0, len(seeds), _BATCH), "Rescuing", transient=True, console=console):
        with ControlPlane(extra_controllers=CONTROLLERS) as plane:  # a new one is quicker than emptying this much
            batch = seeds[first : first + _BATCH]
            scenarios = [scenario(seed) if seed < FIRST_SCATTERED else scattered(seed) for seed in batch]
            for outcome in run_batch(plane, scenarios, SLOWEST_SECONDS):
                outages += (found := outcome.uptime.outages())
                for outage in found:
                    console.print(f"seed {outcome.after.scenario.seed}: {outage}")
                if misses := tally.add(plane, outcome.after, outcome.uptime):
                    console.print(*(f"seed {seed}: {kind}: {cause}" for seed, kind, cause in misses), sep="\n")
                    console.print(f"  again: --seed {misses[0].seed} --clusters 1; files: {outcome.keep(_kept())}")
    _print(tally, outages, console)
    return 0 if tally.passes else 1


@cache
def _kept() -> Path:
    """Return the folder for this run's files, which is made when the first miss needs it."""
    return Path(tempfile.mkdtemp(prefix="outcomes-"))


def _print(tally: Tally, outages: list[Outage], console: Console) -> None:
    def table(*titles: str) -> Table:
        return Table(Column(justify="right"), *titles, box=None)

    counts, blocked, misses = table("Counted"), table("Blocked by", "Reason"), table("Misses")
    for count in Count:
        counts.add_row(f"{tally.counts[count]:,}", count)
    for blocker, total in Counter(blocker for blocker, _ in tally.blocked.elements()).most_common():
        blocked.add_row(f"{total:,}", blocker)
        for (its_blocker, reason), pods in tally.blocked.most_common():
            if its_blocker == blocker:
                blocked.add_row("", "", f"{pods:,}: {reason}")
    by_kind = Counter(miss.kind for miss in tally.misses)
    for kind in Kind:
        misses.add_row(f"{by_kind[kind]:,}", kind)
    console.print("", counts, "", blocked, "", misses, "", summary(outages), "", sep="\n")
    verdict = "Passed" if tally.passes else "Failed"
    console.print(f"{verdict}. Of the victims said to land, {tally.share_running:.1%} run again.")


if __name__ == "__main__":
    run_and_exit(main, ControllerFailed)
