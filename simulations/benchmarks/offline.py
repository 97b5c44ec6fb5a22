"""Loading, planning, drilling and a drain's forecast, with no cluster."""

import gc
import statistics
import tempfile
import time
from dataclasses import replace
from pathlib import Path

from rescheduler.core.forecast.apply import apply
from rescheduler.core.model.nodes import HOSTNAME
from rescheduler.core.model.policy import Policy
from rescheduler.core.planner.room import plan_for, stuck_critical_pods
from rescheduler.core.plans.world import World
from rescheduler.snapshots.assembly import snapshot_of
from simulations.benchmarks.fleet import Fleet, Recipe
from simulations.benchmarks.measure import Usage, run_python, show, show_against

_NODES = 5000
_READ = "import sys; from rescheduler.snapshots.reader import read_snapshot; read_snapshot(sys.argv[1:])"
_PLAIN = Recipe(_NODES, critical=20)
_CASES = {
    "affinity, spread and volumes": replace(_PLAIN, constrained=True),
    "no plan exists": replace(_PLAIN, budgets_spent=True, critical=5),
    "110 small pods a node": Recipe(
        _NODES * 30 // 110, 20, 110, (20, 50, 50, 75, 100, 150, 250), (500, 750, 1000), 300
    ),
    "a burst of 200": replace(_PLAIN, critical=200),
}


def loading() -> None:
    with tempfile.TemporaryDirectory() as folder:
        small, large = (Fleet(Recipe(n, 100)).write(Path(folder, f"{n}.json")) for n in (_NODES // 10, _NODES))
        baseline = run_python("-c", "import json, sys; json.load(open(sys.argv[1]))", large)
        loaded = run_python("-c", _READ, large)
        tenth, whole = (run_python("-m", "rescheduler", "simulate", each, "-o", "json") for each in (small, large))
    show("json.load, 150,000 pods", f"{baseline.seconds:.1f} s, {baseline.mebibytes:.0f} MiB")
    show_against("loading, time", loaded.seconds / baseline.seconds, 3, "x", f"{loaded.seconds:.1f} s")
    show_against("simulate with 100 plans, time", whole.seconds / baseline.seconds, 3, "x", f"{whole.seconds:.1f} s")
    show_against("the same, memory", whole.mebibytes / baseline.mebibytes, 0.3, "x", f"{whole.mebibytes:.0f} MiB")
    show_against("against 500 nodes, time", whole.seconds / tenth.seconds, 10, "x", f"{tenth.seconds:.1f} s")
    show_against("against 500 nodes, memory", whole.mebibytes / tenth.mebibytes, 10, "x", f"{tenth.mebibytes:.0f} MiB")


def planning() -> None:
    plain, detail = _time_plans(_PLAIN)
    show("a plan among 150,000 pods", detail)
    for name, recipe in _CASES.items():
        mean, detail = _time_plans(recipe)
        show_against(f"  {name}", mean / plain, 3, "x", detail)


def _time_plans(recipe: Recipe) -> tuple[float, str]:
    snapshot, policy = snapshot_of(Fleet(recipe).recorded()), Policy()
    gc.freeze()  # as the commands do
    times, unproven = [], 0
    for pod in stuck_critical_pods(snapshot.cluster, policy):
        began = time.perf_counter()
        plan = plan_for(pod, snapshot.cluster, policy, snapshot.now)
        times.append(1000 * (time.perf_counter() - began))
        apply(plan, World(snapshot.cluster, policy, snapshot.now))
        unproven += not plan.proven
        if (plan.node is None) != recipe.budgets_spent:
            raise RuntimeError(f"the case does not measure what it says: {plan.reason}")
    gc.unfreeze()
    mean = statistics.mean(times)
    return mean, f"mean {mean:.0f} ms, slowest {max(times):.0f} ms, {unproven} of {len(times)} unproven"


def drilling() -> None:
    with tempfile.TemporaryDirectory() as folder:
        dump = Fleet(Recipe(2000, critical=0, addons=True)).write(Path(folder, "cluster.json"))
        reading, usage = run_python("-c", _READ, dump), run_python("-m", "rescheduler", "drill", dump, "-o", "json")
    _compare("drill on 2,000 nodes, against reading", usage, reading, 5)


def explaining() -> None:
    with tempfile.TemporaryDirectory() as folder:
        recipe = Recipe(50, 1, 110, needs=(3600,), slack=100, varied=True)
        dump = Fleet(recipe).write(Path(folder, "cluster.json"))
        simulating = run_python("-m", "rescheduler", "simulate", dump, accept=(1,))
        usage = run_python("-m", "rescheduler", "explain", "kube-system/addon000", dump, accept=(1,))
    _compare("explain among 110 pods a node, against simulate", usage, simulating, 2)


def crowding() -> None:
    with tempfile.TemporaryDirectory() as folder:
        dumps = (Fleet(Recipe(50, count)).write(Path(folder, f"{count}.json")) for count in (100, 500))
        some, many = (run_python("-m", "rescheduler", "simulate", each, "-o", "json") for each in dumps)
    _compare("500 critical pods on 50 nodes, against 100", many, some, 5)


def _compare(what: str, usage: Usage, baseline: Usage, target: float) -> None:
    detail = f"{usage.seconds:.1f} s against {baseline.seconds:.1f} s, {usage.mebibytes:.0f} MiB"
    show_against(what, usage.seconds / baseline.seconds, target, "x", detail)


def draining() -> None:
    with tempfile.TemporaryDirectory() as folder:
        dump = Fleet(Recipe(500, critical=0)).write(Path(folder, "cluster.json"))
        reading = run_python("-m", "rescheduler", "simulate", dump, "-o", "json")  # no pod is pending
        for how in ("--dry-run", "--replace"):
            usage = run_python("-m", "rescheduler", "drain", "-l", HOSTNAME, how, "-f", dump, "-o", "json")
            _compare(f"drain {how} of all 500 nodes, against reading", usage, reading, 10)


def growing() -> None:
    """CPU time on hard shapes of cluster, for four times the nodes and against `status`."""
    shapes = {
        "drain, large spread workloads": Recipe(400, 0, slack=12_000, workloads=40),
        "drain, many pods pending": Recipe(400, 0, slack=900, waiting=4),
        "drill, full nodes": Recipe(100, 0, slack=900, addons=True),
    }
    for name, recipe in shapes.items():
        (small, _), (large, status) = (_timed(name, replace(recipe, nodes=times * recipe.nodes)) for times in (1, 4))
        show_against(f"{name}: four times the nodes", large / small, 5, "x", f"{large:.1f} s against {small:.1f} s")
        show_against("the same, against status", large / status, 15, "x", f"{status:.1f} s")


def _timed(shape: str, recipe: Recipe) -> tuple[float, float]:
    a_tenth = [f"node-{index}" for index in range(1, recipe.nodes, 10)]
    words = ["drill"] if shape.startswith("drill") else ["drain", *a_tenth, "-f"]
    with tempfile.TemporaryDirectory() as folder:
        dump = Fleet(recipe).write(Path(folder, "cluster.json"))
        own, status = (run_python("-m", "rescheduler", *each, dump).cpu_seconds for each in (words, ["status"]))
    return own, status
