import json
import math

import pytest

from rescheduler.core.model.nodes import Toleration
from rescheduler.core.model.pods import EphemeralVolume, HostPort, Mark
from rescheduler.core.model.selectors import EVERYTHING, NodeTerm
from rescheduler.schema.kubernetes.kinds import DEPLOYMENT, POD
from simulations import objects

MI = 2**20
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


def read(minor=34, *, status=None, metadata=None, **spec):
    pod = {"metadata": {"name": "p", "namespace": "shop"} | (metadata or {}), "spec": {"containers": [{}]} | spec}
    value, warning = POD.parse(pod | ({"status": status} if status else {}), minor)
    assert warning is None
    return value


def container(name="main", limits=None, **requests):
    return {"name": name, "resources": {"requests": requests, "limits": limits or {}}}


def sidecar(name="helper", **requests):
    return container(name, **requests) | {"restartPolicy": "Always"}


@pytest.mark.parametrize(
    ("spec", "cpu"),
    [
        ({"containers": [container(cpu="0.1"), container(cpu="0.2")]}, 300),
        ({"containers": [container(cpu="500u"), container(cpu="500u")]}, 1),
        ({"containers": [container(cpu=2)]}, 2000),
        ({"containers": [container(cpu="1")], "initContainers": [container(cpu="3")]}, 3000),
        ({"containers": [container(cpu="1")], "initContainers": [sidecar(cpu="1"), container(cpu="3")]}, 4000),
        ({"containers": [container(cpu="1")], "initContainers": [container(cpu="3"), sidecar(cpu="1")]}, 3000),
        ({"containers": [container(cpu="1")], "overhead": {"cpu": "250m"}}, 1250),
        ({"containers": [container(cpu="1")], "resources": {"requests": {"cpu": "2"}}, "overhead": {"cpu": "1"}}, 3000),
        ({"containers": [container(limits={"cpu": "2"})]}, 2000),
        ({"containers": [container(limits={"cpu": "2"}, cpu="0")]}, None),
        ({"resources": {"limits": {"cpu": "2"}}}, 2000),
        ({"containers": [container(cpu="1")], "resources": {"limits": {"cpu": "2"}}}, 1000),
    ],
)
def test_what_a_pod_requests(spec, cpu):
    assert read(**spec).requests.get("cpu") == cpu


def test_limits_and_unset_requests_are_counted():
    spec = read(
        containers=[container(limits={"memory": "1Mi"}), container(cpu="1")],
        initContainers=[sidecar()],
        overhead={"cpu": "1", "memory": "1Mi"},
    ).spec
    assert (spec.limits, spec.unset_cpu, spec.unset_memory) == ({"memory": 2 * MI}, 2, 2)


def test_a_template_requests_what_its_pods_will():
    deployment = objects.deployment("web", hostNetwork=True)
    main = container(limits={"cpu": "2", "example.com/gpu": "1"}) | {"ports": [{"containerPort": 53}]}
    deployment["spec"]["template"]["spec"]["containers"] = [main]
    spec = DEPLOYMENT.parse(deployment).value.template.spec
    assert spec.requests == {"cpu": 2000, "example.com/gpu": 1, "pods": 1}
    assert spec.host_ports == (HostPort(53),)


@pytest.mark.parametrize(
    ("minor", "declared", "actual", "allocated", "reason", "cpu"),
    [
        (34, "1", "2", "1", None, 2000),
        (34, "1", "1", "3", None, 3000),
        (34, "4", "1", "1", "Deferred", 4000),
        (34, "4", "1", "1", "Infeasible", 1000),
        (33, "1", "2", "2", None, 2000),
        (32, "1", "2", "2", None, 1000),
    ],
)
def test_a_resize_under_way(minor, declared, actual, allocated, reason, cpu):
    reported = {"name": "main", "resources": {"requests": {"cpu": actual}}, "allocatedResources": {"cpu": allocated}}
    conditions = [{"type": "PodResizePending", "status": "True", "reason": reason}] if reason else []
    status = {"containerStatuses": [reported], "conditions": conditions}
    pod = read(minor, containers=[container(cpu=declared)], status=status)
    assert (pod.requests["cpu"], pod.spec.requests["cpu"]) == (cpu, int(declared) * 1000)


@pytest.mark.parametrize("minor", [36, 37])
@pytest.mark.parametrize(
    ("declared", "actual", "allocated", "reason", "cpu"),
    [
        ("1", "3", "2", None, 3100),
        ("1", "1", "2", None, 2100),
        ("4", "2", "2", "Deferred", 4100),
        ("4", "2", "2", "Infeasible", 2100),
    ],
)
def test_a_resize_of_the_whole_pod(minor, declared, actual, allocated, reason, cpu):
    conditions = [{"type": "PodResizePending", "status": "True", "reason": reason}] if reason else []
    status = {
        "resources": {"requests": {"cpu": actual}},
        "allocatedResources": {"cpu": allocated},
        "conditions": conditions,
    }
    pod = read(minor, resources={"requests": {"cpu": declared}}, overhead={"cpu": "100m"}, status=status)
    assert pod.requests["cpu"] == cpu


@pytest.mark.parametrize(("minor", "cpu"), [(36, 4000), (37, 3000)])
def test_cpu_that_moves_between_containers_counts_once_from_1_37(minor, cpu):
    reported = [container("one", cpu="2"), container("two", cpu="1")]
    containers = [container("one", cpu="1"), container("two", cpu="2")]
    assert read(minor, containers=containers, status={"containerStatuses": reported}).requests["cpu"] == cpu


def test_the_claims_that_were_made_for_a_pod_are_read_from_its_status():
    made = {"resourceClaimStatuses": [{"name": "gpu", "resourceClaimName": "web-gpu-x"}, {"name": "not-needed"}]}
    pod = read(resourceClaims=[{"name": "gpu", "resourceClaimTemplateName": "one"}], status=made)
    assert [(each.name, each.template) for each in pod.spec.device_claims] == [("gpu", "one")]
    assert pod.made_claims == {"gpu": "web-gpu-x"}


def test_a_sidecars_resize_counts_before_any_container_has_a_status():
    status = {"initContainerStatuses": [{"name": "helper", "resources": {"requests": {"cpu": "2"}}}]}
    assert read(initContainers=[sidecar(cpu="1")], status=status).requests["cpu"] == 2000


def test_host_ports_of_containers_and_sidecars_but_not_of_init_containers():
    def ports(*given):
        return {"ports": list(given)}

    pod = read(
        containers=[ports({"containerPort": 80}, {"hostPort": 53, "protocol": "UDP", "hostIP": "10.0.0.1"})],
        initContainers=[ports({"hostPort": 1}), sidecar() | ports({"hostPort": 2, "hostIP": ""})],
    )
    assert pod.spec.host_ports == (HostPort(53, "UDP", "10.0.0.1"), HostPort(2, sidecar=True))


def anti_affinity(labels, **term):
    affinity = {"podAntiAffinity": {REQUIRED: [{"topologyKey": "zone"} | term]}}
    return read(affinity=affinity, metadata={"labels": labels}).spec.anti_affinity[0]


def test_label_keys_take_the_pods_own_values():
    keys = {"labelSelector": {}, "matchLabelKeys": ["rev", "absent"], "mismatchLabelKeys": ["tenant"]}
    assert str(anti_affinity({"rev": "1", "tenant": "a"}, **keys).selector) == "rev=1,tenant!=a"
    assert str(anti_affinity({"rev": "2", "tenant": "a"}, **keys).selector) == "rev=2,tenant!=a"
    assert anti_affinity({"rev": "1"}, matchLabelKeys=["rev"]).selector is None


def test_a_value_that_the_api_server_merged_outlives_a_change_of_label():
    merged = {"matchExpressions": [{"key": "rev", "operator": "In", "values": ["1"]}]}
    assert str(anti_affinity({"rev": "2"}, labelSelector=merged, matchLabelKeys=["rev"]).selector) == "rev=1"


def test_spread_takes_the_pods_present_value_as_well():
    merged = {"matchExpressions": [{"key": "rev", "operator": "In", "values": ["1", "2"]}]}
    constraint = {"maxSkew": 1, "topologyKey": "zone", "labelSelector": merged, "matchLabelKeys": ["rev"]}
    soft = constraint | {"whenUnsatisfiable": "ScheduleAnyway"}
    spec = read(topologySpreadConstraints=[constraint, soft], metadata={"labels": {"rev": "2"}}).spec
    assert [str(each.selector) for each in spec.spread + spec.preferred_spread] == ["rev in (1,2),rev=2"] * 2


def test_a_term_means_its_own_namespace_unless_it_names_others():
    assert anti_affinity({}).namespaces == ("shop",)
    assert anti_affinity({}, namespaces=["b", "a"]).namespaces == ("a", "b")
    everywhere = anti_affinity({}, namespaceSelector={})
    assert (everywhere.namespaces, everywhere.namespace_selector) == ((), EVERYTHING)


@pytest.mark.parametrize(
    "term",
    [
        {},
        {"matchExpressions": [{"key": "a", "operator": "Near", "values": ["b"]}]},
        {"matchExpressions": [{"key": "a", "operator": "NotIn"}]},
        {"matchExpressions": [{"key": "a", "operator": "NotIn", "values": ["not a label"]}]},
        {"matchExpressions": [{"key": "a", "operator": "Exists", "values": ["b"]}]},
        {"matchExpressions": [{"key": "a", "operator": "Gt", "values": ["-1"]}]},
        {"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["a", "b"]}]},
    ],
)
def test_an_unparsable_node_term_matches_nothing_and_spares_the_others(term):
    sound = {"matchExpressions": [{"key": "cores", "operator": "Gt", "values": ["4"]}]}
    broken, other = read(affinity={"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [term, sound]}}}).spec.node_affinity
    assert (broken, str(other)) == (NodeTerm(), "cores>4")


@pytest.mark.parametrize(
    ("field", "key", "value", "mark"),
    [
        ("annotations", "rescheduler.io/critical", "true", Mark.ASKS_CRITICAL),
        ("annotations", "rescheduler.io/critical", "false", Mark.NONE),
        ("labels", "rescheduler.io/critical", "true", Mark.NONE),
        ("annotations", "scheduler.alpha.kubernetes.io/critical-pod", "", Mark.ASKS_CRITICAL),
        ("annotations", "rescheduler.io/evict", "false", Mark.DO_NOT_EVICT),
        ("annotations", "rescheduler.io/evict", False, Mark.UNREADABLE),
        ("labels", "rescheduler.io/evict", "False", Mark.DO_NOT_EVICT),
        ("annotations", "rescheduler.io/evict", "true", Mark.MAY_EVICT),
        ("annotations", "rescheduler.io/evict", "maybe", Mark.DO_NOT_EVICT),
        ("annotations", "cluster-autoscaler.kubernetes.io/safe-to-evict", "on-completion", Mark.DO_NOT_EVICT),
        ("annotations", "karpenter.sh/do-not-disrupt", "false", Mark.NONE),
        ("annotations", "karpenter.sh/do-not-disrupt", "4 hours", Mark.DO_NOT_EVICT),
        ("annotations", "karpenter.sh/do-not-disrupt", "-4h", Mark.DO_NOT_EVICT),
        ("annotations", "karpenter.sh/do-not-disrupt", "true", Mark.DO_NOT_EVICT),
        ("annotations", "cluster-autoscaler.kubernetes.io/safe-to-evict", "false", Mark.DO_NOT_EVICT),
        ("annotations", "cluster-autoscaler.kubernetes.io/safe-to-evict", "true", Mark.SAFE_TO_EVICT),
        ("annotations", "kubernetes.io/config.mirror", "8c1f", Mark.MIRROR),
        ("labels", "scheduling.x-k8s.io/pod-group", "train", Mark.GANG),
        ("annotations", "scheduling.k8s.io/group-name", "train", Mark.GANG),
        ("labels", "kueue.x-k8s.io/pod-group-name", "train", Mark.GANG),
        ("labels", "leaderworkerset.sigs.k8s.io/name", "serve", Mark.GANG),
        ("annotations", "descheduler.alpha.kubernetes.io/request-evict-only", "", Mark.MACHINE),
    ],
)
def test_marks(field, key, value, mark):
    pod = objects.pod("p")
    pod["metadata"][field] = {key: value}
    assert POD.parse(pod).value.marks == mark


@pytest.mark.parametrize("field", ["annotations", "labels"])
@pytest.mark.parametrize(("status", "until"), [({"startTime": "1970-01-01T00:01:00Z"}, 5460), ({}, math.inf)])
def test_a_timed_opt_out_counts_from_the_pods_start(field, status, until):
    pod = objects.pod("p") | {"status": status}
    pod["metadata"][field] = {"karpenter.sh/do-not-disrupt": "1h30m"}
    value = POD.parse(pod).value
    assert (value.marks, value.protected_until) == (Mark.NONE, until)


def test_a_native_gang():
    assert read(workloadRef={"name": "train", "podGroup": "workers"}).marks == Mark.GANG


def mounting(name, volume="tmp"):
    return {"name": name, "volumeMounts": [{"name": volume, "mountPath": "/tmp"}]}


@pytest.mark.parametrize(
    ("source", "spec", "scratch"),
    [
        ({"emptyDir": {}}, {"containers": [mounting("main")]}, True),
        ({"emptyDir": {}}, {}, True),
        ({"emptyDir": {"medium": "Memory"}}, {"containers": [mounting("main")]}, False),
        ({"emptyDir": {}}, {"containers": [{"name": "main"}, mounting("istio-proxy")]}, False),
        ({"emptyDir": {}}, {"containers": [mounting("main"), mounting("istio-proxy")]}, True),
        ({"emptyDir": {}}, {"initContainers": [mounting("init"), sidecar() | mounting("logs")]}, False),
        ({"configMap": {"name": "settings"}}, {"containers": [mounting("main")]}, False),
        ({"ephemeral": {"volumeClaimTemplate": {"spec": {}}}}, {"containers": [mounting("main")]}, True),
    ],
)
def test_scratch(source, spec, scratch):
    assert read(volumes=[{"name": "tmp"} | source], **spec).spec.scratch is scratch


def test_claims():
    claim = {
        "storageClassName": "fast",
        "accessModes": ["ReadWriteOnce"],
        "resources": {"requests": {"storage": "1Mi"}},
    }
    pod = read(volumes=[objects.mount("data"), {"name": "tmp", "ephemeral": {"volumeClaimTemplate": {"spec": claim}}}])
    assert pod.claim_names == ("data", "p-tmp")
    assert pod.spec.ephemeral_volumes == (EphemeralVolume("tmp", "fast", MI, frozenset({"ReadWriteOnce"})),)


@pytest.mark.parametrize(
    ("spec", "phrase"),
    [
        ({"volumes": [{"name": "disk", "gcePersistentDisk": {"pdName": "x"}}]}, "in-tree disk"),
        ({"tolerations": [{"key": "sla", "operator": "Gt", "value": "9"}]}, "toleration"),
        (
            {
                "topologySpreadConstraints": [
                    {
                        "maxSkew": 1,
                        "topologyKey": "z",
                        "labelSelector": {"matchExpressions": [{"key": "a", "operator": "In"}]},
                    }
                ]
            },
            "cannot be parsed",
        ),
    ],
)
def test_what_we_cannot_simulate_is_named(spec, phrase):
    assert phrase in read(**spec).spec.unmodelled


def test_tolerations():
    given = [{"operator": "Exists"}, {"key": "a", "value": "b", "effect": "NoExecute"}, {"key": "c", "operator": "Lt"}]
    assert read(tolerations=given).spec.tolerations == (Toleration("", None), Toleration("a", "b", "NoExecute"))


def test_status():
    since = {"type": "PodScheduled", "status": "False", "lastTransitionTime": "1970-01-01T01:00:30+01:00"}
    stuck = read(
        status={"phase": "Pending", "conditions": [since | {"reason": "Unschedulable"}], "nominatedNodeName": "a"}
    )
    assert (stuck.started, stuck.ready, stuck.unschedulable_since, stuck.nominated_node) == (False, False, 30, "a")
    assert read(status={"conditions": [since | {"reason": "SchedulingGated"}]}).unschedulable_since is None
    unready = read(nodeName="a", status={"phase": "Running", "conditions": [{"type": "Ready", "status": "False"}]})
    assert (unready.started, unready.ready) == (True, False)
    assert read(nodeName="a").ready
    assert read(nodeName="a", status={"phase": "Failed"}) is None
    assert read(metadata={"deletionTimestamp": "1970-01-01T00:01:00Z"}).deletion_deadline == 60


def test_only_a_controller_is_an_owner():
    reference = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "web", "uid": "1"}
    assert read(metadata={"ownerReferences": [reference]}).owner is None
    assert (
        read(metadata={"ownerReferences": [reference, reference | {"uid": "2", "controller": True}]}).owner.uid == "2"
    )


def test_null_is_absent():
    pod = read(tolerations=None, affinity={"nodeAffinity": None}, metadata={"labels": {"a": None}, "annotations": None})
    assert (pod.spec.tolerations, pod.spec.node_affinity, pod.labels) == ((), None, {"a": ""})


def replica(app, number):
    """As the API server returns it: each has a token volume with a name of its own."""
    token = f"kube-api-access-{app}{number}"
    pod = objects.pod(f"{app}-7d9c5b-{number}", memory="1Gi", labels={"app": app, "pod-template-hash": "7d9c5b"})
    owner = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": app, "uid": f"{app:0>36}", "controller": True}
    pod["metadata"] |= {"uid": f"{app}-{number:030}", "ownerReferences": [owner]}
    pod["spec"] |= {"nodeName": f"node-{number}", "affinity": objects.apart_from(app, objects.HOST)}
    pod["spec"]["volumes"] = [{"name": token, "projected": {"sources": [{"serviceAccountToken": {"path": "token"}}]}}]
    pod["spec"]["containers"][0]["volumeMounts"] = [{"name": token, "mountPath": "/var/run/secrets"}]
    return json.loads(json.dumps(pod))


def test_siblings_share_all_that_they_have_in_common():
    first, second = (POD.parse(replica("web", number)).value for number in (1, 2))
    assert (first.spec is second.spec, first.labels is second.labels, first.owner is second.owner) == (True,) * 3
    assert POD.slim(replica("web", 1))["spec"] == POD.slim(replica("web", 2))["spec"] | {"nodeName": "node-1"}


@pytest.mark.parametrize(
    ("source", "read_only", "is_data"),
    [
        ({"path": "/srv/kv"}, [False], True),
        ({"path": "/srv/kv"}, [True, False], True),
        ({"path": "/srv/kv"}, [], True),
        ({"path": "/var/logs"}, [False], True),
        ({"path": "/var/log/../lib/pg"}, [False], True),
        ({"path": "/usr/local/pgsql/data"}, [False], True),
        ({"path": "/dev/sdb"}, [False], True),
        ({"path": "/usr/local/nvidia"}, [False], False),
        ({"path": "/srv/kv"}, [True], False),
        ({"path": "/var/log/pods/"}, [False], False),
        ({"path": "/opt/agent.sock", "type": "Socket"}, [False], False),
    ],
)
def test_which_host_paths_may_hold_data(source, read_only, is_data):
    mounts = [{"name": "host", "mountPath": "/it", "readOnly": each} for each in read_only]
    pod = read(containers=[container() | {"volumeMounts": mounts}], volumes=[{"name": "host", "hostPath": source}])
    assert pod.spec.host_data is is_data


def test_a_group_is_told_by_a_label_an_annotation_or_the_spec():
    kueue = {"kueue.x-k8s.io/pod-group-name": "train", "kueue.x-k8s.io/pod-group-total-count": "3"}
    by_annotation = read(metadata={"annotations": kueue}).group
    assert (by_annotation.size, by_annotation.key) == (3, read(metadata={"labels": kueue}).group.key)
    assert read(schedulingGroup={"podGroupName": "a"}).group != read(schedulingGroup={"podGroupName": "b"}).group
    assert read(workloadRef={}).group is None  # as older snapshots have it
    assert read(metadata={"labels": kueue | {"scheduling.x-k8s.io/pod-group": "train"}}).group.is_coscheduled
