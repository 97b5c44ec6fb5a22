"""The forecast of a drain among operators' pods and budgets."""

import pytest

from simulations import objects as o
from tests.cli.asking import ask, stuck, written
from tests.cli.commands.dumps import (
    AN_HOUR_AGO,
    NODES,
    blockers,
    budget,
    custom,
    forecast,
    landings,
    node,
    owned,
    pod_of,
    running,
)

POSTGRES = custom("postgresql.cnpg.io/v1", "Cluster", instances=2)
BROKERS, KAFKA = custom("core.strimzi.io/v1beta2", "StrimziPodSet"), custom("kafka.strimzi.io/v1beta2", "Kafka")
CEPH, UNKNOWN = custom("ceph.rook.io/v1", "CephCluster"), custom("example.com/v1", "Widget")
WEB = running(o.replica_set("db", replicas=2), "a", "b")
SHUT = budget("db", healthy=2, expected=2)


def advice(found):
    return [
        (step["text"], step["command"]) for each in found["blockers"] for step in each["remedy"] + each["otherwise"]
    ]


@pytest.mark.parametrize(
    "items",
    [
        running(POSTGRES, "a", "b"),
        running(POSTGRES, "a", "b")[1:],
        running(BROKERS, "a"),
        running(custom("ray.io/v1", "RayCluster"), "a"),
        [pod_of(UNKNOWN, "db-0", "a", annotations={"rescheduler.io/replaced": "true"})],
    ],
    ids=["CloudNativePG", "without its Cluster", "Strimzi", "KubeRay", "by annotation"],
)
def test_an_operator_makes_its_pod_again(tmp_path, items):
    assert landings(forecast(tmp_path, [*NODES, *items])) == {"db-0": "b"}


@pytest.mark.parametrize("owner", [UNKNOWN, custom("cluster.x-k8s.io/v1", "Cluster", instances=2)])
def test_of_any_other_nothing_shows_that(tmp_path, owner):
    assert "makes it again" in blockers(forecast(tmp_path, [*NODES, *running(owner, "a")]))["db-0"][1]


@pytest.mark.parametrize(
    ("spec", "ordinals", "lands_on"),
    [
        ({"reserveOrdinals": [1]}, [0, 2, 3], "b"),
        ({"reserveOrdinals": ["1-3", 2, "3-4"]}, [0, 5, 6], "b"),
        ({"ordinals": {"start": 5}, "reserveOrdinals": [1, 6]}, [5, 7, 8], "b"),
        ({"reserveOrdinals": [2], "podManagementPolicy": "Parallel"}, [0, 1, 2], None),
    ],
)
def test_kruise_wants_the_ordinals_that_are_not_reserved(tmp_path, spec, ordinals, lands_on):
    owner = custom("apps.kruise.io/v1beta1", "StatefulSet", replicas=3, **spec)
    pods = [
        pod_of(owner, f"db-{each}", on, labels={"apps.kubernetes.io/pod-index": str(each)})
        for each, on in zip(ordinals, "bba", strict=True)
    ]
    assert landings(forecast(tmp_path, [*NODES, owner, *pods])) == {f"db-{ordinals[-1]}": lands_on}


@pytest.mark.parametrize(
    ("items", "operator"),
    [
        ([*running(POSTGRES, "a", "b"), owned(POSTGRES, SHUT)], "CloudNativePG"),
        ([*running(BROKERS, "a", "b"), owned(KAFKA, SHUT, controller=False)], "Strimzi"),
        ([*WEB, owned(CEPH, budget("db", healthy=2, expected=3))], "Rook"),
    ],
)
def test_a_pod_under_its_operators_budget_waits_for_that_operator(tmp_path, items, operator):
    (move,) = forecast(tmp_path, [*NODES, *items])["moves"]
    assert (move["landsOn"], move["waitsFor"], move["operator"]) == ("b", "operator", operator)
    said = " ".join(ask("drain", "a", "-f", tmp_path / "dump.json").out.split())
    assert f"Waits for {operator} to let default/db-0 go" in said


def test_it_goes_after_the_other_pods_and_still_needs_a_place(tmp_path):
    items = [*running(POSTGRES, "a", "b"), owned(POSTGRES, SHUT), *running(o.replica_set("web"), "a")]
    assert list(landings(forecast(tmp_path, [*NODES, *items]))) == ["web-0", "db-0"]
    assert blockers(forecast(tmp_path, [NODES[0], node("b", "1500m"), *items]))["db-0"][0] == "stranded"


def relabelled(item, **labels):
    return item | {"metadata": item["metadata"] | {"labels": labels}}


NEVER_PATCHED = {
    "an only instance": [
        *running(custom("postgresql.cnpg.io/v1", "Cluster", instances=1), "a"),
        owned(POSTGRES, budget("db")),
    ],
    "a budget that lacks a pod": [*running(POSTGRES, "a", "b"), owned(POSTGRES, budget("db", healthy=2, expected=3))],
    "an unknown operator": [*WEB, owned(UNKNOWN, SHUT)],
    "one known by its label": [*WEB, relabelled(SHUT, **{"app.kubernetes.io/managed-by": "widget-operator"})],
}


@pytest.mark.parametrize("items", NEVER_PATCHED.values(), ids=NEVER_PATCHED)
def test_an_operators_budget_that_will_not_relent_blocks_and_is_never_to_be_patched(tmp_path, items):
    found = forecast(tmp_path, [*NODES, *items])
    assert blockers(found)["db-0"][0] == "budget"
    assert [("would undo a change" in text, command) for text, command in advice(found)] == [(True, None)]
    full = node("a", "1"), *[node("b", "1")] * (len(items) > 3)
    explained = ask("explain", "kube-system/dns", written(tmp_path / "full.json", *full, *items, stuck("dns", "1")))
    assert (explained.code, "patch pdb" in explained.out) == (1, False)


def test_nor_is_the_guard_of_openshifts_etcd(tmp_path):
    moved = [each | {"metadata": each["metadata"] | {"namespace": "openshift-etcd"}} for each in (*WEB, SHUT)]
    assert [command for _, command in advice(forecast(tmp_path, [*NODES, *moved]))] == [None]


def test_an_unknown_operator_is_waited_for_on_request(tmp_path):
    items = [*NODES, *WEB, owned(UNKNOWN, SHUT)]
    assert "--wait-for-operators" in advice(forecast(tmp_path, items))[0][0]
    assert forecast(tmp_path, items, "--wait-for-operators")["moves"][0]["operator"] == "the operator of Widget db"


def test_a_budget_that_cannot_be_computed_is_named_as_that(tmp_path):
    failed = {"type": "DisruptionAllowed", "status": "False", "reason": "SyncFailed", "message": "no scale subresource"}
    found = forecast(tmp_path, [*NODES, *WEB, budget("db", healthy=0, expected=0, conditions=[failed])], "--surge")
    assert "cannot be computed, and so allows nothing (no scale subresource)" in blockers(found)["db-0"][1]
    assert [("minAvailable" in text, command) for text, command in advice(found)] == [(True, None)]


def machine(migratable="True", cpu=None, **pod):
    status = {"conditions": [{"type": "LiveMigratable", "status": migratable}]}
    domain = {"cpu": {"model": cpu}} if cpu else {}
    owner = custom(
        "kubevirt.io/v1", "VirtualMachineInstance", status=status, evictionStrategy="LiveMigrate", domain=domain
    )
    return [owner, pod_of(owner, "db-0", "a", **pod), owned(owner, budget("db"))]


def test_a_machine_that_must_migrate_and_cannot_stays_whatever_anyone_allows(tmp_path):
    items = [*NODES, *machine("False", annotations={"rescheduler.io/evict": "true"})]
    found = forecast(tmp_path, items, "--override=machine", "--max-stranded=9")
    assert [(each["rule"], each["flag"]) for each in found["blockers"]] == [("not_migratable", None)]


def cpu(vendor="Intel", host=None, takes=(), needs=(), has=()):
    names = {"cpu-vendor": [vendor], "host-model-cpu": [host] * bool(host), "cpu-model-migration": takes}
    names |= {"host-model-required-features": needs, "cpu-feature": has}
    return {f"{prefix}.node.kubevirt.io/{name}": "true" for prefix, some in names.items() for name in some}


@pytest.mark.parametrize(
    ("items", "landing", "lands"),
    [
        (machine(cpu="host-model"), cpu(takes=["Icelake"], has=["vmx"]), True),
        (machine(), cpu(takes=["Broadwell"], has=["vmx"]), False),
        (machine(), cpu(takes=["Icelake"]), False),
        (machine(cpu="Penryn"), cpu(), True),
        (machine(cpu="Penryn"), cpu("AMD"), False),
        (machine(nodeSelector=cpu(takes=["Broadwell"])), cpu(takes=["Broadwell"]), True),
    ],
    ids=["alike", "older", "without a feature", "a named model", "another vendor", "back to where it began"],
)
def test_a_migration_needs_a_node_that_suits_the_cpu(tmp_path, items, landing, lands):
    home = node("a", labels=cpu(host="Icelake", takes=["Icelake", "Broadwell"], needs=["vmx"]))
    assert bool(forecast(tmp_path, [home, node("b", labels=landing), *items])["moves"]) is lands


def labelled(value):
    return running(o.replica_set("db", "4", labels={"cluster.x-k8s.io/drain": value}), "a")


def test_cluster_apis_label_leaves_a_pod_where_it_is_or_to_finish(tmp_path):
    assert forecast(tmp_path, [*NODES, *labelled("skip")])["moves"] == []
    assert ask("drain", "a", "-f", tmp_path / "dump.json", "-o", "json").json()["skipped"] == ["default/db-0"]
    assert forecast(tmp_path, [*NODES, *labelled("wait-completed")])["moves"][0]["waitsFor"] == "completion"


@pytest.mark.parametrize(("value", "outcome"), [("skip", "blocked"), ("wait-completed", "blocked"), ("other", "evict")])
def test_a_rescue_honours_it_too(tmp_path, value, outcome):
    path = written(tmp_path / "dump.json", NODES[0], *labelled(value), stuck("dns", "1"))
    assert ask("simulate", path, "-o", "json").json()["plans"][0]["outcome"] == outcome


def test_nothing_lands_on_a_node_that_gke_is_about_to_replace(tmp_path):
    going = node("b", taints=[o.taint("autoscaling.gke.io/defrag-candidate", effect="PreferNoSchedule")])
    assert blockers(forecast(tmp_path, [NODES[0], going, *WEB]))["db-0"][0] == "stranded"


def test_a_pod_that_has_long_been_terminating_need_not_be_waited_for(tmp_path):
    owner, pod = running(o.replica_set("db"), "a")
    pod["metadata"]["deletionTimestamp"] = AN_HOUR_AGO
    assert blockers(forecast(tmp_path, [*NODES, owner, pod]))["db-0"][0] == "terminating"
    assert forecast(tmp_path, [*NODES, owner, pod], "--skip-wait-for-delete-timeout=600")["verdict"] == "drains"


def postgres(instances, *nodes):
    cluster = custom("postgresql.cnpg.io/v1", "Cluster", instances=instances)
    items, guard = running(cluster, *nodes), owned(cluster, budget("db"))
    items[1]["metadata"]["labels"]["role"] = "primary"
    guard["spec"]["selector"] = {"matchLabels": {"role": "primary"}}
    return [*items, guard]


@pytest.mark.parametrize(
    ("items", "more_nodes", "drains"),
    [
        (postgres(3, "a", "b", "b"), [], True),
        (postgres(2, "a", "a"), [], True),
        (postgres(2, "a", "c"), ["c"], True),
        (postgres(3, "a", "b"), [], False),
        (postgres(2, "a", "c"), [], False),
    ],
    ids=["whole", "a replica moves first", "from another node", "an instance is missing", "a replica stays cordoned"],
)
def test_a_primary_is_handed_over_only_if_all_its_replicas_can_take_over(tmp_path, items, more_nodes, drains):
    path = written(tmp_path / "dump.json", *NODES, node("c") | {"spec": {"unschedulable": True}}, *items)
    assert ask("drain", "a", *more_nodes, "-f", path).code == (not drains)


def test_a_users_budget_over_a_per_node_pod_blocks_unless_its_operator_relents(tmp_path):
    items = [*NODES, *running(custom("apps.kruise.io/v1alpha1", "DaemonSet"), "a"), budget("db")]
    assert blockers(forecast(tmp_path, items))["db-0"][0] == "budget"
