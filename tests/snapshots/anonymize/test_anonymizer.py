import json
import random
import re
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rescheduler.analysis.simulate import simulate
from rescheduler.core.eviction.work import losses_of
from rescheduler.core.model.policy import DEFAULT_TAINT_KEY, Policy
from rescheduler.core.model.selectors import Selector
from rescheduler.core.plans.plan import Outcome
from rescheduler.core.rescue.hold import Hold
from rescheduler.core.scheduler.fit import Fit
from rescheduler.schema.kubernetes.kinds import source_of
from rescheduler.schema.stored.hold import read_hold, write_hold
from rescheduler.snapshots.anonymize.anonymizer import Anonymizer
from rescheduler.snapshots.anonymize.pseudonyms import Numbers, Words
from rescheduler.snapshots.assembly import snapshot_of
from simulations import objects
from simulations.agreement.scenario import scenario
from simulations.objects import manifest

NAMES = st.lists(st.text("-.01abxz", min_size=1, max_size=5).filter(lambda name: name[0].isalpha()), unique=True)
UID = "7f3c9a10-1b2c-4d3e-8f40-5a6b7c8d9e0f"


def twins(items, policy):
    recorded = [
        {"apiVersion": item["apiVersion"], "kind": item["kind"]}
        | source_of(item["apiVersion"], item["kind"]).slim(item)
        for item in items
    ]
    return recorded, list(Anonymizer(policy).anonymized(lambda: recorded))


def answers(items, policy):
    """Every plan and every verdict, with objects named by their place in the list."""
    places = {
        (item["kind"], item["metadata"].get("namespace"), item["metadata"]["name"]): place
        for place, item in enumerate(items)
    }

    def node(name):
        return places.get(("Node", None, name))

    def pod(value):
        return places["Pod", value.namespace, value.name]

    snapshot = snapshot_of(items)
    cluster = snapshot.cluster
    verdicts = {
        (pod(each), node(state.name)): sorted(refusal.filter for refusal in fit.refusals(state))
        for each in list(cluster.pending.values())
        for fit in [Fit(each, cluster)]
        for state in list(cluster.nodes)
    }
    plans = []
    for plan in (step.plan for step in simulate(cluster, policy, snapshot.now).steps):
        moves = [(pod(victim.pod), node(victim.lands_on)) for victim in plan.moves]
        plans.append((pod(plan.pod), plan.outcome, plan.blocker, plan.cost, node(plan.node), len(plan.holds), moves))
    return verdicts, plans


def settled(table, originals):
    rename = table if callable(table) else table.stand_in
    for original in originals:
        rename(original)
    table.settle()
    return {original: rename(original) for original in originals}


@given(NAMES, NAMES)
def test_pseudonyms_sort_as_names_do_around_those_that_are_kept(names, kept):
    renamed = settled(Words(kept[:3]), names + kept[:3])
    assert len(set(renamed.values())) == len(renamed)
    assert all(renamed[name] == name for name in kept[:3])
    for suffix in ("", "/pod"):
        assert sorted(renamed, key=lambda name: name + suffix) == sorted(
            renamed, key=lambda name: renamed[name] + suffix
        )


@given(st.lists(st.from_regex(r"[0-9]{1,4}", fullmatch=True), unique=True))
def test_numbers_compare_as_they_did(numbers):
    renamed = settled(Numbers(), numbers)
    assert len(set(renamed.values())) == len(numbers)
    assert all((int(a) < int(b)) == (int(renamed[a]) < int(renamed[b])) for a in numbers for b in numbers)


def test_random_clusters_with_every_constraint_keep_their_verdicts_and_plans():
    policy = Policy(trusted_namespaces=frozenset({"default", "shop"}), critical_classes=frozenset({"high"}))
    evictions = 0
    for seed in range(8):
        items, chance = scenario(seed), random.Random(seed)
        for item in items:
            if item["kind"] == "Pod":
                owner = {
                    "apiVersion": "apps/v1",
                    "kind": "ReplicaSet",
                    "name": chance.choice("abc"),
                    "controller": True,
                }
                item["metadata"]["ownerReferences"] = [owner]
        original, anonymous = twins(items, policy)
        expected = answers(original, policy)
        assert answers(anonymous, policy) == expected, seed
        evictions += sum(plan[1] is Outcome.EVICT for plan in expected[1])
    assert evictions >= 5


@pytest.mark.parametrize("other", ["a", "kube", "kube-s", "kube-system-2", "kube-t", "kubeflow", "zoo"])
def test_a_tie_between_namespaces_falls_the_same_way(other, items, resident):
    pods = [resident("web-1", "1", "a", namespace=namespace) for namespace in (other, "kube-system")]
    pods[0]["metadata"]["uid"] = "other"
    items[6]["spec"]["containers"][0]["resources"]["requests"]["cpu"] = "1"
    original, anonymous = twins([items[0], items[2], *pods, items[6]], Policy())
    assert answers(anonymous, Policy()) == answers(original, Policy())
    assert answers(original, Policy())[1][0][1] is Outcome.EVICT


def test_what_the_policy_names_still_works(items):
    policy = Policy(trusted_namespaces=frozenset({"infra"}), critical_selector=Selector.of({"role": "resolver"}))
    items[6]["metadata"] |= {"namespace": "infra", "annotations": {}, "labels": {"role": "resolver"}}
    for each, outcome in (policy, Outcome.EVICT), (replace(policy, protected_namespaces={"default"}), Outcome.BLOCKED):
        assert [plan[1] for plan in answers(twins(items, each)[1], each)[1]] == [outcome]


def opts_out_for_a_time(items):
    items[3]["metadata"]["annotations"] = {"karpenter.sh/do-not-disrupt": "876000h"}
    items[3]["status"]["startTime"] = "2026-01-01T00:00:00Z"


def needs_another_os(items):
    items[2]["metadata"]["labels"]["kubernetes.io/os"] = "windows"
    items[3]["spec"]["os"] = {"name": "linux"}


def waits_for_a_lower_ordinal(items):
    items[3]["metadata"]["labels"]["apps.kubernetes.io/pod-index"] = "1"
    items[4]["metadata"]["labels"]["apps.kubernetes.io/pod-index"] = "2"
    for each in items[3:5]:
        each["metadata"]["ownerReferences"][0]["kind"] = "StatefulSet"


@pytest.mark.parametrize("change", [opts_out_for_a_time, needs_another_os, waits_for_a_lower_ordinal])
def test_what_decides_an_aftermath_is_kept(change, items):
    plain = answers(items, Policy())
    change(items)
    original, anonymous = twins(items, Policy())
    assert answers(anonymous, Policy()) == answers(original, Policy()) != plain


def test_no_name_remains_and_a_hold_still_matches_its_pod():
    hold = Hold("acme", UID, DEFAULT_TAINT_KEY, ("acme-node",), (UID,), False, 0, 60)
    node = objects.node("acme-node", labels={"node-role.kubernetes.io/acme": "4242"}, resources={"acme.com/chip": "1"})
    node["metadata"]["annotations"] = {"rescheduler.io/hold": write_hold(hold), "acme": "acme"}
    node["spec"]["taints"] = [objects.taint(DEFAULT_TAINT_KEY, UID), objects.taint("acme", "acme")]
    pod = objects.pod(
        "acme-0", namespace="acme", schedulerName="acme", priorityClassName="acme", runtimeClassName="acme",
        volumes=[objects.mount("acme")], affinity=objects.apart_from("acme", "acme.com/rack"),
        annotations={"kubernetes.io/config.mirror": "4242", "scheduling.k8s.io/group-name": "acme"},
        containers=[{"name": "acme", "image": "acme", "ports": [{"hostPort": 1, "hostIP": "10.242.0.1"}]}],
    )  # fmt: skip
    owner = {"apiVersion": "acme.com/v1", "kind": "AcmePool", "name": "acme", "uid": UID, "controller": True}
    pod["metadata"] |= {"uid": UID, "ownerReferences": [owner]}
    pod["status"] = {"conditions": [{"type": "acme.com/in-service", "status": "True", "reason": "AcmeSaysSo"}]}
    items = [
        node,
        pod,
        objects.namespace("acme", {"kubernetes.io/metadata.name": "acme"}),
        objects.priority_class("acme", 1),
        objects.stateful_set("acme"),
        objects.storage_class("acme", provisioner="disk.acme.com"),
        *objects.bound_claim("acme", namespace="acme", driver="disk.acme.com", where={objects.ZONE: "acme-1"}),
        objects.budget("acme") | {"status": {"disruptedPods": {"acme-0": "2026-01-01T00:00:00Z"}}},
        objects.job("acme") | {"status": {"uncountedTerminatedPods": {"failed": [UID]}}},
        manifest("v1", "ResourceQuota", "acme", spec={"hard": {"requests.acme.com/chip": "1"}}),
        manifest("storage.k8s.io/v1", "CSINode", "acme-node", spec={"drivers": [{"name": "disk.acme.com"}]}),
    ]
    original, anonymous = twins(items, Policy())
    secrets = re.compile("acme|242|7f3c", re.IGNORECASE)
    assert all(secrets.search(json.dumps(item)) for item in original)
    assert not secrets.findall(json.dumps(anonymous))

    cluster = snapshot_of(anonymous).cluster
    (state,), (uid,) = cluster.nodes, cluster.pods
    renamed = read_hold(state.node.hold_record)
    assert (renamed.pod_uid, renamed.nodes, renamed.taint) == (uid, (state.name,), state.node.taints[0])


@pytest.mark.parametrize(
    ("traits", "is_protected"),
    [
        ({"volumes": [{"name": "host", "hostPath": {"path": "/srv/secret"}}]}, True),
        ({"volumes": [{"name": "host", "hostPath": {"path": "/var/log/secret"}}]}, False),
        ({"labels": {"ray.io/node-type": "head", "ray.io/cluster": "secret"}}, True),
        ({"labels": {"jobset.sigs.k8s.io/jobset-name": "secret"}}, True),
        ({"annotations": {"kueue.x-k8s.io/pod-group-name": "secret"}}, True),
    ],
)
def test_what_guards_work_and_data_outlives_its_name(traits, is_protected):
    _, anonymized = twins([objects.node("a", "1"), objects.pod("p", **traits)], Policy())
    cluster = snapshot_of(anonymized).cluster
    [pod] = cluster.pods.values()
    assert (any(losses_of(pod, cluster)), "secret" in json.dumps(anonymized)) == (is_protected, False)
