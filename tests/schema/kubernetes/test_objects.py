import pytest

from rescheduler.core.model.nodes import Taint
from rescheduler.core.model.selectors import EVERYTHING
from rescheduler.schema.kubernetes.custom_owners import parse_custom_owner
from rescheduler.schema.kubernetes.kinds import kind_of
from simulations import objects
from simulations.objects import manifest


def read(item, **more):
    value, warning = kind_of(item["apiVersion"], item["kind"]).parse(item | more)
    assert warning is None
    return value


def test_a_node():
    node = objects.node("a", "3500m", memory="1500m", taints=[objects.taint("spot")])
    node["metadata"]["annotations"] = {"rescheduler.io/hold": "{}", "other": 1}
    node["spec"]["unschedulable"] = True
    value = read(node)
    assert value.allocatable == {"cpu": 3500, "memory": 2, "pods": 110}
    assert (value.taints, value.cordoned, value.hold_record) == ((Taint("spot"),), True, "{}")


@pytest.mark.parametrize(("status", "ready"), [(None, True), ("True", True), ("False", False), ("Unknown", False)])
def test_a_node_is_ready_unless_it_says_otherwise(status, ready):
    conditions = [{"type": "Ready", "status": status}] if status else []
    assert read(objects.node("a"), status={"conditions": conditions}).ready is ready


def test_capacity_stands_in_for_allocatable_only_as_a_whole():
    capacity = {"capacity": {"cpu": "4", "pods": "9"}}
    assert read(objects.node("a"), status=capacity).allocatable == {"cpu": 4000, "pods": 9}
    assert read(objects.node("a"), status=capacity | {"allocatable": {"cpu": "3"}}).allocatable == {"cpu": 3000}


@pytest.mark.parametrize(
    ("status", "allowed", "stale"),
    [
        ({"disruptionsAllowed": 2, "observedGeneration": 3}, 2, False),
        ({"disruptionsAllowed": 2, "observedGeneration": 2}, 2, True),
        ({"disruptionsAllowed": 2}, 2, False),
        ({"disruptionsAllowed": -1}, 0, False),
        ({"disruptionsAllowed": 2, "disruptedPods": dict.fromkeys(map(str, range(2001)), "")}, 0, False),
        ({}, 0, False),
    ],
)
def test_a_budgets_status(status, allowed, stale):
    budget = read(objects.budget("db"), status=status, metadata={"name": "db", "generation": 3})
    assert (budget.allowed, budget.stale) == (allowed, stale)


def test_a_null_selector_covers_no_pod_and_an_empty_one_all():
    assert read(objects.budget("db"), spec={"selector": None}).selector is None
    assert read(objects.budget("db"), spec={"selector": {}}).selector == EVERYTHING


@pytest.mark.parametrize(("written", "meant"), [(2, 2), ("2", 2), ("2.0", 2), ("50%", "50%")])
def test_a_count_or_a_percentage(written, meant):
    assert read(objects.budget("db", minAvailable=written)).min_available == meant


def test_a_priority_that_went_through_a_float():
    assert read(objects.priority_class("high", "1e+09")).value == 10**9


def rolling(**update):
    return {"type": "RollingUpdate", "rollingUpdate": update}


@pytest.mark.parametrize(
    ("workload", "surge", "unavailable"),
    [
        (objects.deployment("a", replicas=10), 3, 2),
        (objects.deployment("a"), 1, 0),
        (objects.deployment("a", replicas=3, spec={"strategy": {"type": "Recreate"}}), 0, 3),
        (objects.deployment("a", spec={"strategy": rolling(maxSurge=0, maxUnavailable="10%")}), 0, 1),
        (objects.stateful_set("a", replicas=3), 0, 1),
        (objects.daemon_set("a"), 0, 1),
        (objects.daemon_set("a", spec={"updateStrategy": rolling(maxSurge="10%", maxUnavailable=0)}), 1, 0),
    ],
)
def test_how_a_workload_rolls(workload, surge, unavailable):
    assert (read(workload).max_surge, read(workload).max_unavailable) == (surge, unavailable)


@pytest.mark.parametrize(
    ("change", "obstacle"),
    [
        ({}, None),
        ({"observedGeneration": 1}, "a rollout is under way"),
        ({"updatedReplicas": 1}, "a rollout is under way"),
        ({"replicas": 3}, "a rollout is under way"),
        ({"availableReplicas": 1}, "a rollout is under way"),
    ],
)
def test_a_rollout_stands_in_the_way_of_a_surge(change, obstacle):
    status = {"observedGeneration": 2, "replicas": 2, "updatedReplicas": 2, "availableReplicas": 2} | change
    metadata = {"name": "a", "generation": 2, "annotations": {"rescheduler.io/surge": "true"}}
    deployment = read(objects.deployment("a", replicas=2), status=status, metadata=metadata)
    assert (deployment.allows_surge, deployment.surge_obstacle) == (True, obstacle)


def test_workloads_that_never_surge():
    owned = objects.replica_set("a")
    owned["metadata"]["ownerReferences"] = [{"kind": "Deployment", "name": "a", "controller": True}]
    paused = objects.deployment("a", spec={"paused": True})
    never = (owned, paused, objects.stateful_set("a"), objects.daemon_set("a"), objects.job("a"))
    assert all(read(workload).surge_obstacle for workload in never)
    assert read(objects.replica_set("a")).surge_obstacle is None


def test_what_starts_no_pod_keeps_no_template():
    assert read(objects.replica_set("a")).template
    assert read(objects.replica_set("a", replicas=0)).template is None
    assert read(objects.job("a"), status={"conditions": [{"type": "Complete", "status": "True"}]}).template is None


def policy(*rules):
    return {"podFailurePolicy": {"rules": list(rules)}}


def on_disruption(action):
    return {"action": action, "onPodConditions": [{"type": "DisruptionTarget"}]}


def on_exit(action, operator, *codes):
    return {"action": action, "onExitCodes": {"operator": operator, "values": list(codes)}}


@pytest.mark.parametrize(
    ("spec", "status", "left", "per_index"),
    [
        ({}, {}, 6, None),
        ({"backoffLimit": 0}, {}, 0, None),
        ({"backoffLimit": 4}, {"failed": 1, "uncountedTerminatedPods": {"failed": ["x"]}, "terminating": 1}, 2, None),
        ({"backoffLimit": 4, "podReplacementPolicy": "Failed"}, {"terminating": 1}, 3, None),
        ({"backoffLimit": 0} | policy(on_disruption("Ignore")), {}, None, None),
        (policy(on_disruption("FailJob")), {}, 0, None),
        (policy(on_exit("FailJob", "In", 42), on_disruption("Ignore")), {}, 0, None),
        (policy(on_exit("Ignore", "NotIn", 42), on_exit("Ignore", "In", 42), on_disruption("FailJob")), {}, None, None),
        (policy(on_exit("FailJob", "NotIn", 42), on_disruption("Ignore")), {}, 0, None),
        (policy(on_disruption("Ignore"), on_exit("FailJob", "NotIn", 42)), {}, None, None),
        (policy(on_exit("Ignore", "In", 143)), {}, 6, None),
        ({"backoffLimitPerIndex": 1}, {}, None, 1),
        ({"backoffLimitPerIndex": 1, "backoffLimit": 2**31 - 1} | policy(on_exit("FailIndex", "In", 137)), {}, None, 0),
        ({"backoffLimitPerIndex": 0} | policy(on_disruption("Ignore")), {}, None, None),
    ],
)
def test_the_evictions_that_a_job_survives(spec, status, left, per_index):
    job = read(objects.job("a", spec=spec), status=status)
    assert (job.failures_left, job.failures_per_index) == (left, per_index)


@pytest.mark.parametrize(
    ("spec", "status", "risk"),
    [
        ({}, {"succeeded": 1}, None),
        ({"completions": None}, {"succeeded": 1}, "makes no more pods"),
        ({"completions": None}, {}, None),
    ],
)
def test_the_jobs_whose_work_an_eviction_could_cut_short(spec, status, risk):
    found = read(objects.job("a", spec=spec), status=status).job_risk
    assert risk in found if risk else found is None


@pytest.mark.parametrize(
    ("spec", "expected"),
    [
        ({}, False),
        (policy(on_disruption("Ignore")), True),
        (policy(on_disruption("Count")), False),
        (policy({"action": "Ignore", "onExitCodes": {"operator": "In", "values": [143]}}), False),
    ],
)
def test_the_jobs_that_expect_to_be_interrupted(spec, expected):
    assert read(objects.job("a", spec=spec)).expects_disruption is expected


def test_how_a_stateful_set_makes_its_pods():
    plain = read(objects.stateful_set("db"))
    spec = {
        "podManagementPolicy": "Parallel",
        "ordinals": {"start": 3},
        "updateStrategy": {"rollingUpdate": {"partition": 4}},
    }
    other = read(objects.stateful_set("db", spec=spec))
    assert [(each.ordered, each.first_ordinal, each.partition) for each in (plain, other)] == [
        (True, 0, 0),
        (False, 3, 4),
    ]


@pytest.mark.parametrize(
    ("kind", "refuses"), [("DiskPressure", True), ("PIDPressure", True), ("MemoryPressure", False)]
)
def test_the_pressures_under_which_a_kubelet_refuses_pods(kind, refuses):
    pressed = objects.node("a")
    pressed["status"]["conditions"].append({"type": kind, "status": "True"})
    assert read(pressed).under_pressure is refuses


def test_a_custom_owner_is_anything_with_replicas():
    pool = manifest("example.com/v1", "Pool", "a", "shop", spec={"replicas": 2, "paused": True}, status=[])
    assert (parse_custom_owner(pool).replicas, parse_custom_owner(pool).surge_obstacle) == (2, "it is paused")
    assert parse_custom_owner(pool | {"spec": {}}) is None


def test_a_claim_is_bound_once_the_binding_is_complete():
    claim = objects.claim("data", volumeName="disk")
    assert not read(claim, status={"phase": "Pending"}).bound
    assert read(claim, status={"phase": "Bound"}).bound
    assert read(claim, status={"phase": "Lost"}).deleting


@pytest.mark.parametrize(
    ("phase", "reference", "available"),
    [
        ("Available", None, True),
        ("Released", {"name": "a", "uid": "1"}, False),
        ("Pending", {"name": "a"}, True),
        ("Pending", None, False),
    ],
)
def test_the_volumes_that_are_on_offer(phase, reference, available):
    assert read(objects.volume("disk", claimRef=reference), status={"phase": phase}).available is available


def test_an_in_tree_disk_counts_against_its_csi_driver():
    volume = read(objects.volume("disk", csi=None, awsElasticBlockStore={"volumeID": "vol-1"}))
    storage_class = read(objects.storage_class("gp2", provisioner="kubernetes.io/aws-ebs"))
    assert volume.driver == storage_class.provisioner == "ebs.csi.aws.com"


def test_attach_limits_and_capacity():
    drivers = [{"name": "a", "allocatable": {"count": 0}}, {"name": "b", "allocatable": {}}, {"name": "c"}]
    assert read(manifest("storage.k8s.io/v1", "CSINode", "n", spec={"drivers": drivers})).by_driver == {"a": 0}
    capacity = manifest("storage.k8s.io/v1", "CSIStorageCapacity", "c", storageClassName="fast", capacity="9")
    assert (read(capacity).largest_volume, read(capacity, maximumVolumeSize="4").largest_volume) == (9, 4)


def test_what_a_quota_has_left():
    hard = {"cpu": "4", "requests.cpu": "3", "limits.memory": "1Ki", "count/pods": "5", "secrets": "1"}
    used = {"cpu": "500m", "requests.cpu": "500m", "limits.memory": "2Ki", "count/pods": "5"}
    scope = {"matchExpressions": [{"scopeName": "PriorityClass", "operator": "In", "values": ["high"]}]}
    quota = manifest("v1", "ResourceQuota", "q", spec={"scopeSelector": scope}, status={"hard": hard, "used": used})
    assert (read(quota).left, read(quota).limits_left) == ({"cpu": 2500, "pods": 0}, {"memory": -1024})
    assert str(read(quota).scope) == "PriorityClass=high"
    assert str(read(quota, spec={"scopes": ["Terminating", "SomethingNew"]}).scope) == "Terminating"


def test_an_autoscaler():
    spec = {"scaleTargetRef": {"kind": "Deployment", "name": "web"}, "maxReplicas": 5}
    autoscaler = read(manifest("autoscaling/v1", "HorizontalPodAutoscaler", "h", spec=spec))
    assert (autoscaler.target_name, autoscaler.min_replicas, autoscaler.max_replicas) == ("web", 1, 5)
