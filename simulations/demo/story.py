"""Tells the demo. Each outcome is read from the API server, and one that belies the story is an error."""

from rich.console import Console
from rich.table import Table

from simulations.control_plane import ControlPlane
from simulations.demo import scenes
from simulations.demo.scenes import DRAINED, Outcome
from simulations.objects import GENTLE_CLASS

_console = Console(markup=False, highlight=False)


def tell() -> None:
    _console.print("Starting a throwaway control plane on 127.0.0.1. Your kubeconfig is not used.")
    with ControlPlane() as plane:
        release = plane.request("GET", "/version")["gitVersion"]
        _console.print(f"It has a real etcd, API server, scheduler and controllers ({release}).")
        _console.print(f"The kubelet is a stand-in, on which a new pod takes {scenes.START_SECONDS} s to be Ready.")
        _tell_rescue(plane)
        _tell_drain(plane)
    _console.print("\nThe control plane is gone. To see how your own cluster stands (this only reads):")
    _console.print("  .venv/bin/rescheduler status", style="bold")


def _tell_rescue(plane: ControlPlane) -> None:
    _console.print("\n1. A rescue: coredns needs 2 CPU, and no node of 4 CPU has more than 1 free.", style="bold cyan")
    alone, ours = (scenes.play(plane, scenes.full_cluster(), each) for each in (scenes.preempt, scenes.rescue))
    _compare(
        {
            f"kube-scheduler's preemption\nclass {scenes.PREEMPTING_CLASS}": alone,
            f"rescheduler run\nclass {GENTLE_CLASS}": ours,
        }
    )
    _conclude(bool(alone.stranded) and not (ours.stranded or ours.dark), "With rescheduler, nobody is stranded.")


def _tell_drain(plane: ControlPlane) -> None:
    _console.print(f"\n2. A drain: {DRAINED} has all of cart and web, and neither has a budget.", style="bold cyan")
    drains = scenes.kubectl_drain, scenes.rescheduler_drain
    alone, ours = (scenes.play(plane, scenes.lopsided_cluster(), each) for each in drains)
    _compare({f"kubectl drain {DRAINED}": alone, f"rescheduler drain {DRAINED} {scenes.SURGE}": ours})
    is_empty = not plane.items("Pod", fields=f"spec.nodeName={DRAINED}")
    _conclude(is_empty and bool(alone.dark) and not (ours.stranded or ours.dark), "With rescheduler, nobody goes dark.")


def _compare(outcomes: dict[str, Outcome]) -> None:
    table = Table(*outcomes, box=None, padding=(1, 1, 0, 0), pad_edge=False)
    table.add_row(*(f"Before\n{each.before}" for each in outcomes.values()))
    table.add_row(*(f"After\n{each.after}" for each in outcomes.values()))
    table.add_row(*map(_facts, outcomes.values()))
    _console.print(table)


def _facts(outcome: Outcome) -> str:
    dark = [app if app in outcome.stranded else f"{app} {seconds:.1f} s" for app, seconds in outcome.dark.items()]
    rows = {"Evicted": outcome.evicted, "Stranded": outcome.stranded, "No Ready pod": dark}
    return "\n".join(f"{label:14}{', '.join(apps) or 'none'}" for label, apps in rows.items())


def _conclude(is_true: bool, claim: str) -> None:
    if not is_true:
        raise RuntimeError(f"the outcome above is not what the demo is meant to show: {claim}")
    _console.print(f"\n{claim}", style="bold green")
