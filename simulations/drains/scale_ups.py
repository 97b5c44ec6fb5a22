"""Drains generated, full clusters with `--scale-up`, beside a stand-in autoscaler."""

import argparse
import subprocess
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from simulations import objects as o
from simulations.agreement.dice import Dice
from simulations.autoscaler import AT_ITS_LIMIT, HAS_AGENTS, Autoscaler, NodeGroup
from simulations.control_plane import ControlPlane, starts
from simulations.exiting import run_and_exit
from simulations.objects import HOST, Json
from simulations.outcomes.set_up import millicores
from simulations.readiness import Readiness
from simulations.waiting import wait_for

_ZONE, _ZONES, _BATCH = "topology.kubernetes.io/zone", ("east", "west"), 10
_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


@dataclass(frozen=True)
class Pool:
    """One cluster: a namespace, and the nodes that have its name as their label `pool`."""

    name: str
    nodes: list[Json]
    workloads: list[Json]
    storage: list[Json]
    groups: list[NodeGroup]
    drained: list[str]
    slack: int  # millicores that each old node has free


def pool(seed: int) -> Pool:
    dice, name = Dice(seed), f"p{seed}"
    labels = [{"pool": name, _ZONE: zone} for zone in _ZONES]
    nodes = [o.node(f"{name}-{n}", "64", labels=labels[n % 2] | {HAS_AGENTS: "true"}) for n in range(dice.pick(3, 4))]
    storage: list[Json] = []
    workloads = [_workload(dice, name, f"app{number}", storage) for number in range(dice.pick(3, 4, 5))]
    most = 0 if dice.chance(0.15) else 10
    groups = [NodeGroup(f"{name}-{each[_ZONE]}", dice.pick("2", "4"), each, most) for each in labels]
    drained = [each["metadata"]["name"] for each in dice.sample(nodes, dice.pick(1, 1, 2))]
    return Pool(name, nodes, workloads, storage, groups, drained, dice.pick(0, 0, 500, 1000))


def _workload(dice: Dice, namespace: str, app: str, storage: list[Json]) -> Json:
    own = {"labelSelector": {"matchLabels": {"app": app}}}
    elsewhere = {"matchExpressions": [{"key": HOST, "operator": "NotIn", "values": ["gateway"]}]}
    ways: dict[str, Json] = {
        "plain": {},
        "spread": {
            "topologySpreadConstraints": [
                own | {"topologyKey": _ZONE, "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}
            ]
        },
        "apart": {"affinity": {"podAntiAffinity": {_REQUIRED: [own | {"topologyKey": HOST}]}}},
        "port": {"host_port": 8000 + int(app[-1])},
        "by name": {"affinity": {"nodeAffinity": {_REQUIRED: {"nodeSelectorTerms": [elsewhere]}}}},
        "disk": {"volumes": [o.mount(app)]},
    }
    way, cpu = dice.choice(list(ways)), dice.pick("250m", "500m", "1")
    where: Json = {"namespace": namespace, "nodeSelector": {"pool": namespace}, **ways[way]}
    if way != "disk":
        return o.deployment(app, cpu, replicas=dice.pick(2, 3), **where)
    storage += o.bound_claim(app, namespace=namespace, where={_ZONE: dice.choice(_ZONES)})
    return o.stateful_set(app, cpu, **where)


def drain_all(plane: ControlPlane, pools: Sequence[Pool], timeout: int) -> dict[str, tuple[int, list[str]]]:
    """Return each pool's exit code and faults. The control plane must be empty."""
    _set_up(plane, pools)
    plane.start_pods(starts.slow(1))

    def drain(each: Pool) -> subprocess.CompletedProcess[str]:
        seconds = timeout if each.groups[0].most else 10
        flags = (
            "--ignore-daemonsets",
            "--scale-up",
            f"--scale-up-timeout={seconds}s",
            f"--kubeconfig={plane.kubeconfig}",
        )
        command = sys.executable, "-m", "rescheduler", "drain", *each.drained, *flags
        return subprocess.run(command, capture_output=True, text=True, check=False)

    groups = [group for each in pools for group in each.groups]
    with Autoscaler(plane, groups) as autoscaler, Readiness(plane) as readiness, ThreadPoolExecutor(len(pools)) as runs:
        ended = list(zip(pools, runs.map(drain, pools), strict=True))
        wait_for(lambda: not plane.items("Pod", "default"), "the placeholders to go")
        return {
            each.name: (done.returncode, list(_faults(plane, each, done, autoscaler, readiness)))
            for each, done in ended
        }


def _set_up(plane: ControlPlane, pools: Sequence[Pool]) -> None:
    """Let the scheduler place the pods on large nodes, and then shrink each node to what it holds."""
    for each in pools:
        agent = o.daemon_set("agent", "250m", namespace=each.name, nodeSelector={"pool": each.name, HAS_AGENTS: "true"})
        plane.create(o.namespace(each.name), *each.nodes, *each.storage, agent, *each.workloads)
    wanted = sum(len(each.nodes) + sum(w["spec"]["replicas"] for w in each.workloads) for each in pools)
    wait_for(lambda: sum(o.has_condition(pod, "Ready") for pod in plane.items("Pod")) == wanted, "the pods to start")
    used = Counter[str]()
    for pod in plane.items("Pod"):
        used[pod["spec"]["nodeName"]] += millicores(pod["spec"]["containers"][0]["resources"]["requests"]["cpu"])
    for each in pools:
        for name in (node["metadata"]["name"] for node in each.nodes):
            plane.patch(
                "Node", name, {"status": {"allocatable": {"cpu": f"{used[name] + each.slack}m"}}}, subresource="status"
            )


def _faults(
    plane: ControlPlane, of: Pool, done: subprocess.CompletedProcess[str], autoscaler: Autoscaler, readiness: Readiness
) -> Iterator[str]:
    said = " ".join(done.stdout.split())
    evicted = [
        pod
        for pod in plane.removed
        if pod["metadata"]["namespace"] == of.name and "agent" not in pod["metadata"]["name"]
    ]
    if done.returncode and (of.groups[0].most or evicted or AT_ITS_LIMIT not in said):
        yield f"it exits {done.returncode}: {said} {done.stderr[-300:] if 'Traceback' in done.stderr else ''}"
    left = [pod for pod in plane.items("Pod", of.name) if pod["spec"].get("nodeName") in of.drained]
    if not done.returncode and {pod["metadata"]["labels"]["app"] for pod in left} != {"agent"}:
        yield "a pod is left on a drained node"
    yield from (f"{each} waited for a node" for each in autoscaler.waited if each.startswith(f"{of.name}/"))
    for name, record in readiness.records(of.name).items():
        is_dark = len(record.at_first) > 1 and not all(each.ready for each in record.changes)
        if f" {of.name}/" in name and (is_dark or len(record.at_last) < len(record.at_first)) and "agent" not in name:
            yield f"{name} went down, or is short"
    if plane.items("Job") or plane.items("PriorityClass", labels="rescheduler.io/placeholder"):
        yield "a Job or a PriorityClass is left"


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m simulations.drains.scale_ups", description=__doc__)
    parser.add_argument("--seed", type=int, default=0, help="of the first cluster (default: 0)")
    parser.add_argument("--clusters", type=int, default=30, help="(default: 30)")
    options = parser.parse_args()
    seeds, tally = range(options.seed, options.seed + options.clusters), Counter[str]()
    for first in range(0, len(seeds), _BATCH):
        pools = [pool(seed) for seed in seeds[first : first + _BATCH]]
        with ControlPlane() as plane:
            for name, (code, faults) in drain_all(plane, pools, timeout=120).items():
                tally["went wrong" if faults else "got no node, and evicted nobody" if code else "drained"] += 1
                print(*(f"{name}: {each}\n" for each in faults), sep="", end="", flush=True)
        tally["nodes were added"] += sum(len(group.added) for each in pools for group in each.groups)
    print("; ".join(f"{count} {what}" for what, count in tally.items()))
    return int(bool(tally["went wrong"]))


if __name__ == "__main__":
    run_and_exit(main)
