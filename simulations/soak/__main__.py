"""Kills replicas at random under churn, and checks that rescues stay safe, prompt and useful. Exits 1 on a fault."""

import argparse
import tempfile
import time
from collections import Counter
from pathlib import Path

from rich.progress import Progress

from simulations.control_plane import ControlPlane
from simulations.exiting import run_and_exit
from simulations.outages import summary
from simulations.soak.run import Soak, Verdict
from simulations.soak.vain import APART, IN_VAIN, Worth
from simulations.soak.waits import BOUND_SECONDS


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m simulations.soak", description=__doc__)
    parser.add_argument("--minutes", type=float, default=10, help="(default: 10)")
    parser.add_argument("--seed", type=int, default=1, help="(default: 1)")
    options = parser.parse_args()
    if not 0 < options.minutes <= 24 * 60:
        parser.error("--minutes must be above 0, and at most a day")
    with ControlPlane(audit=True) as plane, Soak(plane, options.seed) as soak, Progress(transient=True) as progress:
        began, seconds = time.monotonic(), options.minutes * 60
        bar = progress.add_task("Soaking", total=seconds)
        while (elapsed := time.monotonic() - began) < seconds:
            progress.update(bar, completed=elapsed)
            soak.step()
        verdict = soak.finish()
        log = Path(tempfile.mkdtemp(prefix="rescheduler-soak-"), "controller.log")
        log.write_text(soak.log())
    print(f"{options.minutes:g} minutes, seed {options.seed}; for `rescheduler audit`, the log is {log}")
    _print_figures(soak, verdict)
    return 1 if verdict.problems else 0


def _print_figures(soak: Soak, verdict: Verdict) -> None:
    def outcomes(record: str) -> Counter[str]:
        return Counter(each["outcome"] for each in verdict.records if each["record"] == record)

    kinds, evictions = Counter(each["record"] for each in verdict.records), verdict.reconciliation
    waits, bystander = soak.waits.with_a_plan, soak.bystander
    hard = {each["rescue"] for each in verdict.records if each.get("hold") == "hard"}
    worths = Counter(worth for _, worth in verdict.evictions)
    vain = Counter[str]({worth: count for worth, count in worths.items() if worth in IN_VAIN})
    apart = Counter[str]({worth: worths.pop(worth) for worth in APART if worth in worths})
    figures = {
        "Changes": f"{_tally(soak.churn.changes)}, {soak.latecomers.arrivals} arrivals of tolerant pods",
        "Signals": _tally(Counter({blow.name: count for blow, count in soak.replicas.blows.items()})),
        "Rescues": f"{kinds['planned']} begun, {kinds['adopted']} adopted; {kinds['released']} stray holds lifted",
        "Endings": _tally(outcomes("finished")),
        "Evictions": f"{evictions.accepted} accepted by the API server, {evictions.confirmed} with their result logged",
        "Landings": _tally(outcomes("landing")),
        "In vain": f"{vain.total()} of {worths.total()} ({vain.total() / (worths.total() or 1):.1%}): {_tally(vain)}",
        "Apart": _tally(apart),
        "Waits": f"{len(waits.seconds)} pods seen with a safe plan, for at most {waits.longest():.1f} s"
        f" of the {BOUND_SECONDS} allowed",
        "Holds": f"{len(hard)} of the rescues had a hard one",
        "Bystander": f"absent from a node for at most {bystander.not_bound.longest():.1f} s,"
        f" and {bystander.kept_out.longest():.1f} s under a hard hold",
        "Breakers": f"{len(soak.breakers.opened)} opened, {len(soak.breakers.strikes)} strikes",
        "Outages": summary(verdict.outages),
        "Faults": str(len(verdict.problems)),
    }
    print(*(f"{name:<11}{text}" for name, text in figures.items()), *verdict.problems, *verdict.outages, sep="\n")
    for intent, worth in verdict.evictions:
        if worth is not Worth.USED:
            print(f"rescue {intent['rescue']} evicted {intent['victims'][0]['pod']} for {intent['pod']}: {worth}")


def _tally(counts: Counter[str]) -> str:
    return ", ".join(f"{count} {name}" for name, count in counts.most_common()) or "none"


if __name__ == "__main__":
    run_and_exit(main)
