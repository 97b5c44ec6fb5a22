"""Compares forecasts with real drains. Exits 1 if one that was said to drain does harm, or its exit code is untrue."""

import argparse
import tempfile

from simulations.control_plane import ControlPlane
from simulations.drains.cases import case
from simulations.drains.comparison import Comparison, Pace, compare
from simulations.exiting import run_and_exit
from simulations.outages import summary
from simulations.outcomes.set_up import CONTROLLERS
from simulations.unkind import SLOWEST_SECONDS

_BATCH = 15
_PACE = Pace(SLOWEST_SECONDS, patience=90, wait_timeout=10, timeout=300)


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m simulations.drains", description=__doc__)
    parser.add_argument("--seed", type=int, default=0, help="of the first cluster (default: 0)")
    parser.add_argument("--clusters", type=int, default=60, help="(default: 60)")
    options = parser.parse_args()
    seeds, compared = range(options.seed, options.seed + options.clusters), list[Comparison]()
    for first in range(0, len(seeds), _BATCH):
        with ControlPlane(extra_controllers=CONTROLLERS) as plane:
            for each in compare(plane, [case(seed) for seed in seeds[first : first + _BATCH]], _PACE):
                compared.append(each)
                _print_case(each)
    ours, kubectls = [each for each in compared if not each.blockers], [each for each in compared if each.blockers]
    codes, hung = [each.exit_code for each in ours if each.matches], sum(each.matches for each in kubectls)
    wrong = len(ours) - len(codes)
    stopped = f"{codes.count(1)} stopped at a failing pod or a Job"
    print(f"Said to drain: {codes.count(0)} did, {stopped}, and {wrong} went wrong.")
    print(f"  {summary([outage for each in ours for outage in each.outages])}")
    print(f"Said to be blocked: kubectl hung or did harm on {hung}, and got through {len(kubectls) - hung}.")
    print(f"  {summary([outage for each in kubectls for outage in each.outages])}")
    return int(bool(wrong))


def _print_case(compared: Comparison) -> None:
    for outage in compared.outages:
        print(f"seed {compared.seed}, {'kubectl' if compared.blockers else 'ours'}: {outage}", flush=True)
    if compared.matches and not compared.blockers:
        print(f"seed {compared.seed}, ours: exit {compared.exit_code}", flush=True)
    if not compared.matches:
        with tempfile.NamedTemporaryFile("w", prefix=f"drain-{compared.seed}-", delete=False) as log:
            log.write(compared.log)
        said = f"blocked by {', '.join(compared.blockers)}" if compared.blockers else "drains"
        faults = "; ".join(compared.faults) or "kubectl did it"
        print(f"seed {compared.seed}: {said}, but {faults} ({log.name})", flush=True)


if __name__ == "__main__":
    run_and_exit(main)
