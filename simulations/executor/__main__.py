"""Checks the executor's invariants on many seeds. Exits 1 if one is broken."""

import argparse
import sys
import time

from simulations.executor.command import Simulation, Tally, violations


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m simulations.executor", description=__doc__)
    parser.add_argument("--seed", type=int, default=0, help="the first")
    parser.add_argument("--seeds", type=int, default=5000, help="how many")
    arguments, tally, began, broken = parser.parse_args(), Tally(), time.monotonic(), 0
    for seed, violation in violations(range(arguments.seed, arguments.seed + arguments.seeds), tally):
        broken += 1
        print(f"seed {seed}: {violation}\n  {Simulation(seed, Tally()).scenario}")
    print(f"{arguments.seeds:,} seeds and {tally.steps:,} steps in {time.monotonic() - began:.0f} s: {broken} broken")
    for name, counts in ("Runs", tally.endings), ("Actions", tally.actions):
        print(f"{name}: {', '.join(f'{count:,} {what.lower()}' for what, count in counts.most_common())}")
    return int(bool(broken))


if __name__ == "__main__":
    sys.exit(main())
