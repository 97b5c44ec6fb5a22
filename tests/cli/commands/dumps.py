"""Dumps for the forecasts of drains, and a way to ask about one as written, as recorded and as anonymized."""

import json
from copy import deepcopy

from rescheduler.core.model.policy import Policy
from rescheduler.schema.kubernetes.custom_owners import slim_custom_owner
from rescheduler.schema.kubernetes.kinds import source_of
from rescheduler.snapshots.anonymize.anonymizer import Anonymizer
from simulations import objects as o
from tests.cli.asking import ask, written

NOW, AN_HOUR_AGO, LAST_WEEK = "2026-06-08T12:00:00Z", "2026-06-08T11:00:00Z", "2026-06-01T12:00:00Z"


def node(name, cpu="4", **more):
    built = o.node(name, cpu, **more)
    built["status"]["conditions"][0]["lastHeartbeatTime"] = NOW
    return built


NODES = node("a"), node("b")


def reference_to(owner, **more):
    name = owner["metadata"]["name"]
    return {"apiVersion": owner["apiVersion"], "kind": owner["kind"], "name": name, "controller": True, **more}


def owned(owner, child, **more):
    return child | {"metadata": child["metadata"] | {"ownerReferences": [reference_to(owner, **more)]}}


def pod_of(owner, name, on, status=None, created=LAST_WEEK, **more):
    """A pod from its owner's template, if that has one."""
    template = deepcopy(owner["spec"].get("template")) or o.template(owner["metadata"]["name"], "1", **more)
    metadata = template["metadata"] | {"name": name, "namespace": "default", "creationTimestamp": created}
    pod = {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": template["spec"] | {"nodeName": on}}
    return owned(owner, pod | ({"status": status} if status else {}))


def running(owner, *nodes):
    """The owner, and a pod of it on each of these nodes."""
    return [owner, *(pod_of(owner, f"{owner['metadata']['name']}-{index}", on) for index, on in enumerate(nodes))]


def custom(api_version, kind, name="db", status=None, **spec):
    return o.manifest(api_version, kind, name, "default", spec=spec, status=status or {})


def budget(app, allowed=0, healthy=1, expected=1, name=None, **status):
    counts = {"currentHealthy": healthy, "desiredHealthy": healthy - allowed, "expectedPods": expected}
    built = o.budget(app, name=name, minAvailable=healthy - allowed)
    return built | {"status": {"disruptionsAllowed": allowed, **counts, **status}}


def recorded(items):
    """The objects as a snapshot keeps them."""
    for item in items:
        source = source_of(item["apiVersion"], item["kind"])
        if slim := source.slim(item) if source else slim_custom_owner(item):
            yield {"apiVersion": item["apiVersion"], "kind": item["kind"], **slim}


def snapshot(path, items, **header):
    stored = {"version": 1, "time": NOW, "serverVersion": "v1.34.3", "securityContexts": True, **header}
    path.write_text(json.dumps({"kind": "List", "rescheduler": stored, "items": list(items)}))
    return path


def forecast(folder, items, *flags):
    """Return what a drain of node a would do. Its anonymized snapshot must give the same rules and landings."""

    def outcome(node):
        moves = sorted((bool(each["landsOn"]), each["waitsFor"] or "") for each in node["moves"])
        return moves, sorted(
            (each["rule"], any(step["command"] for step in each["remedy"])) for each in node["blockers"]
        )

    answer = ask("drain", "a", *flags, "-o", "json", "-f", written(folder / "dump.json", *items))
    assert answer.code < 2, answer.err
    (found,) = answer.json()["nodes"]
    twins = list(Anonymizer(Policy()).anonymized(lambda: recorded(deepcopy(items))))
    name = next(twin for item, twin in zip(recorded(items), twins, strict=True) if item["kind"] == "Node")
    again = ask("drain", name["metadata"]["name"], *flags, "-o", "json", "-f", snapshot(folder / "twin.json", twins))
    assert outcome(again.json()["nodes"][0]) == outcome(found)
    return found


def blockers(found):
    return {each["pod"].removeprefix("default/"): (each["rule"], each["reason"]) for each in found["blockers"]}


def landings(found):
    return {each["pod"].removeprefix("default/"): each["landsOn"] for each in found["moves"]}
