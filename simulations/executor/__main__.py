"""Checks the executor's invariants on many seeds, in a roomy cluster and a crowded one. Exits 1 if one is broken."""

import argparse
import sys
import time
from random import Random

from simulations.executor.command import Draw, violations
from simulations.executor.crowding import draw_crowded
from simulations.executor.process import Tally
from simulations.executor.scenario import draw_roomy

_DRAWS = {"roomy": draw_roomy, "crowded": draw_crowded}


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m simulations.executor", description=__doc__)
    parser.add_argument("--seed", type=int, default=0, help="the first")
    parser.add_argument("--seeds", type=int, default=5000, help="how many")
    parser.add_argument("--only", choices=_DRAWS, help="one kind of cluster")
    arguments = parser.parse_args()
    seeds = range(arguments.seed, arguments.seed + arguments.seeds)
    broken = sum(_check(kind, draw, seeds) for kind, draw in _DRAWS.items() if arguments.only in (None, kind))
    return int(bool(broken))


def _check(kind: str, draw: Draw, seeds: range) -> int:
    """Print what happened, and return how many seeds broke an invariant."""
    tally, began, broken = Tally(), time.monotonic(), 0
    for seed, violation in violations(seeds, draw, tally):
        broken += 1
        print(f"{kind} seed {seed}: {violation}\n  {draw(Random(seed))}")
    print(f"{len(seeds):,} {kind} seeds and {tally.steps:,} steps in {time.monotonic() - began:.0f} s: {broken} broken")
    lines = {"Runs": tally.endings, "Actions": tally.actions, "Runs that made room": tally.rooms, "Holds": tally.holds}
    for name, counts in lines.items():
        if counts:
            print(f"{name}: {', '.join(f'{count:,} {what.lower()}' for what, count in counts.most_common())}")
    return broken


if __name__ == "__main__":
    sys.exit(main())
