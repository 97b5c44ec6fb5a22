"""What admission and the kubelet do to a replacement, as far as a dump shows it."""

import json

import pytest

from simulations import objects as o
from tests.cli.asking import ask, stuck, written
from tests.cli.commands.dumps import (
    AN_HOUR_AGO,
    LAST_WEEK,
    NODES,
    NOW,
    blockers,
    budget,
    forecast,
    landings,
    node,
    pod_of,
    recorded,
    running,
    snapshot,
)


def web(*containers, context=None, **more):
    built = o.replica_set("web", "1", **more)
    spec = built["spec"]["template"]["spec"]
    spec["containers"][0] |= {"securityContext": context} if context else {}
    spec["containers"] += containers
    return built


def level(name, version=None):
    return o.namespace("default", {o.POD_SECURITY: name} | ({f"{o.POD_SECURITY}-version": version} if version else {}))


def injected(owner, container):
    pod = pod_of(owner, "web-0", "a")
    pod["spec"]["containers"].append(container)
    return [owner, pod]


def filled_in(owner, **fields):
    pod = pod_of(owner, "web-0", "a")
    pod["spec"]["containers"][0] |= fields
    return [owner, pod]


def refused(message):
    condition = {"type": "ReplicaFailure", "status": "True", "reason": "FailedCreate", "message": message}
    return running(web(replicas=2) | {"status": {"conditions": [condition]}}, "a")


def with_an_event(replicas, when):
    owner = o.stateful_set("web", "1", replicas=replicas, spec={"podManagementPolicy": "Parallel"})
    owner["metadata"]["uid"] = uid = "0b1c2d3e-0000-4000-8000-000000000001"
    event = o.manifest("v1", "Event", "web.1", "default", reason="FailedCreate", message="denied by policy")
    return [*running(owner, "a"), event | {"involvedObject": {"uid": uid}, "lastTimestamp": when}]


def with_a_twin(reason, *others):
    status = {"phase": "Pending", "containerStatuses": [{"name": "main", "state": {"waiting": {"reason": reason}}}]}
    owner = web(replicas=4)
    others = (pod_of(owner, "web-3", "b", created=each) for each in others)
    return [*running(owner, "a", "b"), pod_of(owner, "web-2", "b", status, AN_HOUR_AGO), *others]


def rejections(count, when="2026-06-08T11:59:00Z", reason="TopologyAffinityError"):
    failed = {"phase": "Failed", "reason": reason}
    return [pod_of(web(), f"web-x{index}", "b", failed, when) for index in range(count)]


def csi_nodes(**drivers):
    for name, own in drivers.items():
        yield o.manifest("storage.k8s.io/v1", "CSINode", name, spec={"drivers": [{"name": each} for each in own]})


WEB, LOG = running(web(), "a"), {"name": "log"}
CPU_QUOTA = o.quota("default", {"requests.cpu": "10"})
SECRETS = running(web(volumes=[{"name": "keys", "csi": {"driver": "keys.example.com"}}]), "a")
NET_ADMIN = {"capabilities": {"add": ["NET_ADMIN"]}}
OTHER_HOOK = o.webhook("checker")

UNDER_PRESSURE = {"phase": "Failed", "reason": "Evicted", "message": "Pod was rejected: The node had condition: [x]. "}
STRANDED = {
    "a quota's rule for an injected container": (
        [*refused("failed quota: quota: must specify requests.cpu for: proxy"), CPU_QUOTA],
        "must specify",
    ),
    "a kubelet under pressure": ([*WEB, *(pod_of(web(), x, "b", UNDER_PRESSURE, NOW) for x in "xy")], "pod after pod"),
    "one rejection on each node": (
        [*WEB, *rejections(1), pod_of(web(), "y", "a", UNDER_PRESSURE, NOW)],
        "pod after pod",
    ),
    "a LimitRange's maximum": ([*WEB, o.limit_range("default", max={"cpu": "500m"})], "LimitRange default/sizes"),
    "its minimum": ([*WEB, o.limit_range("default", min={"cpu": "2"})], "at least 2 CPU"),
    "its ratio": ([*WEB, o.limit_range("default", default={"cpu": "3"}, maxLimitRequestRatio={"cpu": 2})], "2 times"),
    "its bound on the pod": ([*WEB, o.limit_range("default", "Pod", max={"cpu": "8"})], "requires the pod to have"),
    "its default, too large": ([*WEB, o.limit_range("default", defaultRequest={"memory": "20Gi"})], "no other node"),
    "its bound on a sidecar": (
        [
            *injected(web(), {"name": "proxy", "resources": {"requests": {"cpu": "10m"}}}),
            o.limit_range("default", min={"cpu": "1"}),
        ],
        "at least 1 CPU",
    ),
    "a quota, and a container": ([*running(web(LOG), "a"), CPU_QUOTA], "one of the pod's containers sets none"),
    "a quota, and an init container": ([*running(web(initContainers=[LOG]), "a"), CPU_QUOTA], "requires a CPU request"),
    "restricted": ([*WEB, level("restricted")], "Pod Security level restricted"),
    "a level that is misspelt": ([*WEB, level("strict")], "Pod Security level restricted"),
    "baseline": ([*running(web(hostPID=True), "a"), level("baseline")], "forbids the host's namespaces"),
    "baseline, and a sidecar": (
        [*injected(web(), LOG | {"securityContext": NET_ADMIN}), level("baseline")],
        "capabilities",
    ),
    "a webhook that nothing serves": ([*WEB, *OTHER_HOOK], "no pod of its Service default/checker is Ready"),
    "an owner that is refused": (refused('pods "web-" is forbidden: no account'), "its ReplicaSet: no account"),
    "a quota that is not in the dump": (refused("exceeded quota: quota"), "exceeded quota"),
    "a StatefulSet's Event": (with_an_event(2, NOW), "its StatefulSet: denied by policy"),
    "a gate": (running(web(schedulingGates=[{"name": "example.com/approval"}]), "a"), "gate example.com/approval"),
    "Kueue's gate": (running(web(labels={"kueue.x-k8s.io/queue-name": "q"}), "a"), "gate kueue.x-k8s.io/admission"),
    "a twin that cannot pull": (with_a_twin("ImagePullBackOff"), "its twin on b does not start (ImagePullBackOff)"),
    "one that lacks a Secret": (with_a_twin("CreateContainerConfigError"), "CreateContainerConfigError"),
    "a kubelet": ([*WEB, *rejections(2)], "rejects pod after pod of this workload (TopologyAffinityError)"),
    "a driver": ([*SECRETS, *csi_nodes(a=["keys.example.com"], b=[])], "lacks the CSI driver keys.example.com"),
}
LANDS = {
    "a LimitRange whose default has shrunk": [
        *filled_in(web(), resources={"requests": {"cpu": "1"}, "limits": {"cpu": "4"}}),
        o.limit_range("default", max={"cpu": "2"}),
    ],
    "an explicit zero": [*running(web(LOG | {"resources": {"requests": {"cpu": "0"}}}), "a"), CPU_QUOTA],
    "a default for the quota": [
        *running(web(LOG), "a"),
        CPU_QUOTA,
        o.limit_range("default", defaultRequest={"cpu": 1}),
    ],
    "pod-level resources": [*running(web(LOG, resources={"requests": {"cpu": "2"}}), "a"), CPU_QUOTA],
    "a pod that is restricted": [*running(web(context=o.RESTRICTED_CONTEXT), "a"), level("restricted")],
    "or is made so by admission": [*filled_in(web(), securityContext=o.RESTRICTED_CONTEXT), level("restricted")],
    "an old version of the level": [*running(web(context={"runAsNonRoot": True}), "a"), level("restricted", "v1.7")],
    "a webhook that is served": [*WEB, *OTHER_HOOK, *running(o.replica_set("checker"), "b")],
    "or fails open": [*WEB, *o.webhook("checker", failurePolicy="Ignore")],
    "a quota that the pod frees": [*refused("exceeded quota: quota"), o.quota("default", {"pods": "1"})],
    "an old Event": with_an_event(2, LAST_WEEK),
    "an Event of a workload that is whole": with_an_event(1, NOW),
    "a twin that crashes": with_a_twin("CrashLoopBackOff"),
    "a twin whose node is to blame": with_a_twin("ImagePullBackOff", NOW),
    "one rejection": [*WEB, *rejections(1)],
    "old rejections": [*WEB, *rejections(3, LAST_WEEK)],
    "pods that a kubelet evicted": [*WEB, *rejections(3, reason="Evicted")],
    "rejections that have ended": [*WEB, *rejections(3), pod_of(web(), "web-1", "b", created=NOW)],
    "a driver that is there": [*SECRETS, *csi_nodes(a=["keys.example.com"], b=["keys.example.com"])],
    "or that no node lists": [*SECRETS, *csi_nodes(a=[], b=[])],
}


@pytest.mark.parametrize(("items", "cause"), STRANDED.values(), ids=STRANDED)
def test_a_replacement_that_would_not_run_blocks_the_drain_with_its_cause(tmp_path, items, cause):
    ((rule, reason),) = blockers(forecast(tmp_path, [*NODES, *items])).values()
    assert (rule, cause in reason) == ("stranded", True), reason


@pytest.mark.parametrize("items", LANDS.values(), ids=LANDS)
def test_what_only_looks_like_that_does_not(tmp_path, items):
    assert landings(forecast(tmp_path, [*NODES, *items])) == {"web-0": "b"}


def test_an_older_snapshot_has_no_security_contexts_and_is_not_held_to_a_level(tmp_path):
    items = list(recorded([*NODES, *WEB, level("restricted")]))
    paths = (snapshot(tmp_path / "snapshot.json", items, securityContexts=each) for each in (None, True))
    assert [ask("drain", "a", "-f", path).code for path in paths] == [0, 1]


def test_a_snapshot_keeps_no_secret_of_a_webhook():
    config = {"url": "https://hooks.example.com/?token=s3cret", "caBundle": "s3cret"}
    assert "s3cret" not in json.dumps(list(recorded(o.webhook("checker", clientConfig=config))))


CHECKER = o.replica_set("checker", "1")


@pytest.mark.parametrize("kind", ["Validating", "Mutating"])
def test_the_last_pod_of_a_webhook_that_must_admit_its_replacement_stays_whatever_may_be_stranded(tmp_path, kind):
    found = forecast(tmp_path, [*NODES, *running(CHECKER, "a"), *o.webhook("checker", kind=kind)], "--max-stranded=9")
    ((rule, flag, remedy),) = ((each["rule"], each["flag"], each["remedy"]) for each in found["blockers"])
    assert (rule, flag, "start a spare" in remedy[0]["text"]) == ("webhook", None, True)


def test_it_moves_with_a_spare_or_a_peer_or_if_the_webhook_leaves_it_out(tmp_path):
    opted_in = CHECKER | {"metadata": CHECKER["metadata"] | {"annotations": {"rescheduler.io/surge": "true"}}}
    others = {"matchExpressions": [{"key": "kubernetes.io/metadata.name", "operator": "NotIn", "values": ["default"]}]}
    for items, flags in (
        ([*running(opted_in, "a"), *OTHER_HOOK], ["--surge"]),
        ([*running(o.replica_set("checker", replicas=2), "a", "a"), *OTHER_HOOK], []),
        ([*running(CHECKER, "a"), *o.webhook("checker", namespaceSelector=others)], []),
    ):
        assert set(landings(forecast(tmp_path, [*NODES, *items], *flags)).values()) == {"b"}


def test_it_is_not_said_to_land_if_it_opts_in_or_its_node_is_lost(tmp_path):
    opted_in = running(o.replica_set("checker", annotations={"rescheduler.io/evict": "true"}), "a")
    assert blockers(forecast(tmp_path, [*NODES, *opted_in, *OTHER_HOOK]))["checker-0"][0] == "stranded"
    path = written(
        tmp_path / "lost.json", *NODES, *running(o.replica_set("checker", replicas=2), "a", "a"), *OTHER_HOOK
    )
    (exposed,) = ask("drill", path, "--all-workloads", "-o", "json").json()["workloads"]
    assert (exposed["workload"], exposed["verdict"]) == ("ReplicaSet default/checker", "down")


@pytest.mark.parametrize(("needed", "victims"), [("3", 1), ("4", 0)])
def test_a_rescue_leaves_such_a_webhook_one_pod(tmp_path, needed, victims):
    checkers = running(o.replica_set("checker", "1", replicas=2), "a", "a")
    path = written(tmp_path / "dump.json", node("a"), node("b", "2"), *checkers, *OTHER_HOOK, stuck("dns", needed))
    (plan,) = ask("simulate", path, "-o", "json").json()["plans"]
    assert len(plan["victims"]) == victims


def test_a_rescue_does_not_take_two_webhooks_that_must_admit_each_other(tmp_path):
    items = [node("a"), node("b", "2"), stuck("dns", "4")]
    for name, other in ("one", "two"), ("two", "one"):
        items += (
            *running(o.replica_set(name, "1"), "a"),
            *o.webhook(name, objectSelector={"matchLabels": {"app": other}}),
        )
    assert ask("simulate", written(tmp_path / "dump.json", *items), "-o", "json").json()["plans"][0]["victims"] == []


def test_a_budget_that_has_missed_a_refused_scale_up_is_counted_again(tmp_path):
    guard = o.budget("web", maxUnavailable=1) | {"status": budget("web", allowed=1)["status"]}
    assert blockers(forecast(tmp_path, [*NODES, *refused("denied"), guard], "--max-stranded=1"))["web-0"][0] == "budget"


def test_mending_the_refusal_is_advised_before_stranding_the_pod(tmp_path):
    (blocker,) = forecast(tmp_path, [*NODES, *WEB, level("restricted")])["blockers"]
    assert "mend what refuses it" in blocker["remedy"][0]["text"]
    assert "--max-stranded=1" in blocker["otherwise"][0]["text"]


def test_no_room_is_made_on_a_node_that_lacks_the_critical_pods_driver(tmp_path):
    dns = stuck("dns", "4", volumes=[{"name": "keys", "csi": {"driver": "keys"}}])
    residents = running(o.replica_set("web", "1", replicas=3), "a", "b", "b")
    path = written(tmp_path / "dump.json", *NODES, node("c", "3"), *residents, *csi_nodes(a=[], b=["keys"]), dns)
    assert ask("simulate", path, "-o", "json").json()["plans"][0]["node"] == "b"


@pytest.mark.parametrize("latest", [[], [pod_of(web(), "web-y", "b", {"phase": "Pending"}, NOW)]])
@pytest.mark.parametrize("question", [["status"], ["explain", "rs/web"]])
def test_status_and_explain_name_the_kubelet_that_rejects_pod_after_pod(tmp_path, question, latest):
    path = written(tmp_path / "dump.json", *NODES, *running(web(replicas=2), "a"), *rejections(3), *latest)
    answer = ask(*question, path)
    said = " ".join(answer.out.split())
    assert (answer.code, "kubelet of b rejects pod after pod (TopologyAffinityError)" in said) == (1, True), said
    assert "not created" not in said.lower()


@pytest.mark.parametrize(
    ("rule", "cause"),
    [
        (o.limit_range("default", default={"cpu": "500m"}), "default limit of 500m CPU, which is below its request"),
        (level("restricted"), "Pod Security level restricted"),
    ],
)
@pytest.mark.parametrize("is_added", [False, True])
def test_an_added_workload_meets_the_same_rules(tmp_path, rule, cause, is_added):
    dump = written(tmp_path / "dump.json", *NODES, *WEB, *[rule] * (not is_added))
    added = written(tmp_path / "added.json", o.deployment("report", "2"), *[rule] * is_added)
    answer = ask("simulate", dump, "--add", added, "-o", "json")
    assert (answer.code, cause in answer.json()["plans"][0]["reason"]) == (1, True)
