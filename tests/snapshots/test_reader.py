"""Input as people really have it: each form gives the plans of the clean file, or one line that says why not."""

import codecs
import gzip
import io
import json
import re
import sys
import textwrap
from itertools import groupby

import pytest
import yaml

from rescheduler.cli.main import invoke
from rescheduler.core.index.cluster import Value
from rescheduler.core.model.workloads import Workload
from rescheduler.errors import BadInput
from rescheduler.snapshots.assembly import snapshot_of
from rescheduler.snapshots.parsing import compression, limits
from rescheduler.snapshots.reader import read_snapshot
from simulations import objects

WARNINGS = (
    "Warning: v1 Endpoints is deprecated in v1.33+; use discovery.k8s.io/v1 EndpointSlice\n"
    'E0131 12:00:00.123456   4242 memcache.go:287] "Unhandled Error" err="couldn\'t get resource list: {x}"\n'
)
POWERSHELL = "kubectl : Warning: deprecated\nAt line:1 char:1\n+ kubectl get\n    + CategoryInfo : NotSpecified\n\n"
LOGS = '==== START logs for container c of pod a/b ====\n{"kind": "Pod", oops\n==== END logs for container c ====\n'


def as_list(items):
    return {"apiVersion": "v1", "items": items, "kind": "List", "metadata": {"resourceVersion": ""}}


def to_json(items, **options):
    return json.dumps(as_list(items), **{"indent": 4, "ensure_ascii": False} | options) + "\n"


def to_yaml(items, **options):
    return yaml.safe_dump(as_list(items), allow_unicode=True, **options)


def typed_lists(items):
    for (kind, version), group in groupby(items, lambda item: (item["kind"], item["apiVersion"])):
        bare = [{key: value for key, value in item.items() if key not in ("kind", "apiVersion")} for item in group]
        yield {"kind": f"{kind}List", "apiVersion": version, "metadata": {}, "items": bare}


def reversed_keys(value):
    if isinstance(value, dict):
        return {key: reversed_keys(each) for key, each in reversed(value.items())}
    return [reversed_keys(each) for each in value] if isinstance(value, list) else value


def strangers(items):
    unknown = [objects.manifest("example.com/v1", kind, "x", spec={"items": [1]}) for kind in ("Widget", "Node")]
    return unknown + [item | {"future": {"field": [1]}} for item in items]


FORMS = {
    "JSON": to_json,
    "JSON on one line": lambda items: to_json(items, indent=None, separators=(",", ":")).strip(),
    "JSON with tabs": lambda items: to_json(items, indent="\t"),
    "JSON with its keys reversed": lambda items: json.dumps(reversed_keys(as_list(items))),
    "YAML": to_yaml,
    "YAML indented by four": lambda items: to_yaml(items, indent=4),
    "YAML indented as a whole": lambda items: textwrap.indent(to_yaml(items), "    "),
    "YAML in flow style": lambda items: to_yaml(items, default_flow_style=True),
    "YAML with every scalar quoted": lambda items: to_yaml(items, default_style='"'),
    "YAML with its keys reversed": lambda items: yaml.safe_dump(reversed_keys(as_list(items)), sort_keys=False),
    "YAML pasted with no-break spaces": lambda items: to_yaml(items).replace(": ", ":\xa0"),
    "typed lists": lambda items: "".join(map(json.dumps, typed_lists(items))),
    "typed lists whose kind comes last": lambda items: yaml.safe_dump_all(typed_lists(items)),
    "YAML documents, some empty": lambda items: "---\n# first\n---\n" + yaml.safe_dump_all(items) + "---\n",
    "YAML lists appended without a separator": lambda items: to_yaml(items[:3]) + to_yaml(items[3:]),
    "YAML documents with no final line break": lambda items: yaml.safe_dump_all(items)[:-1],
    "YAML sequence": yaml.safe_dump,
    "concatenated JSON": lambda items: to_json(items[:3]) + "\ufeff" + to_json(items[3:]),
    "JSON then YAML": lambda items: to_json(items[:3]) + "---\n" + to_yaml(items[3:]),
    "JSON Lines": lambda items: "".join(json.dumps(item) + "\n" for item in items),
    "JSON array": json.dumps,
    "JSON array of lists": lambda items: json.dumps(list(typed_lists(items)), indent=2),
    "lists in a list": lambda items: to_json(list(typed_lists(items))),
    "warnings around JSON": lambda items: WARNINGS + to_json(items[:3]) + WARNINGS + to_json(items[3:]) + WARNINGS,
    "warnings around YAML": lambda items: WARNINGS + to_yaml(items[:3]) + WARNINGS + to_yaml(items[3:]) + WARNINGS,
    "cluster-info dump with logs": lambda items: LOGS.join(json.dumps(each) + "\n" for each in typed_lists(items)),
    "cluster-info dump as YAML": lambda items: (LOGS + "---\n").join(map(yaml.safe_dump, typed_lists(items))),
    "a warning as PowerShell wraps it": lambda items: POWERSHELL + to_yaml(items),
    "a Markdown fence and a comment": lambda items: f"```json\n// from production\n{to_json(items)}```\n",
    "unknown kinds and fields": lambda items: to_json(strangers(items)),
    "every object twice": lambda items: to_yaml(items + items),
}
ENCODINGS = {
    "BOM": lambda content: content.encode("utf-8-sig"),
    "CRLF": lambda content: content.replace("\n", "\r\n").encode(),
    "CR": lambda content: content.replace("\n", "\r").encode(),
    "PowerShell": lambda content: codecs.BOM_UTF16_LE + content.replace("\n", "\r\n").encode("utf-16-le"),
    "UTF-16 BE": lambda content: codecs.BOM_UTF16_BE + content.encode("utf-16-be"),
    "UTF-16 without a mark": lambda content: content.encode("utf-16-le"),
    "UTF-32": lambda content: content.encode("utf-32"),
    "a Windows code page": lambda content: content.encode("cp1252", errors="replace"),
    "UTF-8 misread as Latin-1": lambda content: content.encode().decode("latin-1").encode(),
    "gzip": lambda content: gzip.compress(content.encode()),
    "gzip in two members": lambda content: gzip.compress(content[:99].encode()) + gzip.compress(content[99:].encode()),
    "gzip of UTF-16": lambda content: gzip.compress(content.encode("utf-16")),
}


@pytest.fixture(params=[2**18, 61], ids=["whole", "in small pieces"])
def piece(request, monkeypatch):
    monkeypatch.setattr(compression, "_PIECE", request.param)


def contents(snapshot):
    return {kind: dict(snapshot.cluster.all(kind)) for kind in Value.__args__}, snapshot.now, snapshot.warnings


def refusal(*paths):
    with pytest.raises(BadInput) as raised:
        read_snapshot(paths)
    return str(raised.value)


@pytest.mark.usefixtures("piece")
@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_the_same_cluster(form, items, write):
    assert contents(read_snapshot([write(FORMS[form](items))])) == contents(snapshot_of(items))


@pytest.mark.usefixtures("piece")
@pytest.mark.parametrize("form", ["JSON", "YAML"])
@pytest.mark.parametrize("encoding", ENCODINGS)
def test_each_encoding_gives_the_same_cluster(form, encoding, items, write):
    saved = write(ENCODINGS[encoding](FORMS[form](items)))
    assert contents(read_snapshot([saved])) == contents(snapshot_of(items))


def test_files_flags_and_standard_input_combine_into_the_plan(items, write, monkeypatch, capsys):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(gzip.compress(to_json(items[6:]).encode()))))
    nodes, pods = write(to_yaml(items[:3]), "nodes"), write(to_json(items[3:6]), "pods")
    assert invoke(["simulate", pods, "-f", nodes, "-f", "-", "-o", "json"]) == 0
    printed = capsys.readouterr()
    (plan,) = json.loads(printed.out)["plans"]
    landings = {victim["pod"]: victim["landsOn"] for victim in plan["victims"]}
    assert (plan["node"], landings, printed.err) == ("a", {"default/web-1": "c", "default/web-2": "c"}, "")


def test_a_directory_is_searched_for_data_files(items, write, tmp_path):
    nodes, pods, owners, budgets = typed_lists(items)
    write(json.dumps(nodes), "nodes.json")
    write(json.dumps(owners), "shop/replicasets.json")
    write(gzip.compress(yaml.safe_dump(pods).encode()), "shop/pods.YAML.gz")
    write(json.dumps(budgets), "shop/budgets.jsonl")
    write("{ not json", "shop/web-1/logs.txt")
    write("{ not json", ".git/index.json")
    assert contents(read_snapshot([str(tmp_path)])) == contents(snapshot_of(items))

    write("replicas: 2\n", "values.yaml")
    (warning,) = read_snapshot([str(tmp_path)]).warnings
    assert warning.endswith("no object of a known kind: values.yaml")
    write(json.dumps(pods)[:-9], "cut.json")
    assert "cut.json, line 1" in refusal(str(tmp_path))


def test_cluster_info_dump_without_all_namespaces_is_noticed(items, write, tmp_path):
    write(to_json(items), "all.json")
    for namespace in ("default", "kube-system"):
        write('{"kind": "ReplicationControllerList", "items": []}', f"{namespace}/replication-controllers.json")
    (warning,) = read_snapshot([str(tmp_path)]).warnings
    assert "--all-namespaces" in warning


@pytest.mark.parametrize("form", [json.dumps, lambda each: "---\n" + yaml.safe_dump(each)], ids=["JSON", "YAML"])
@pytest.mark.parametrize(("namespaces", "warned"), [(1, True), (2, True), (4, False)])
def test_so_is_its_standard_output(form, namespaces, warned, items, write):
    each = [{"kind": f"{kind}List", "items": []} for kind in ("Event", "ReplicationController", "Service")]
    warnings = read_snapshot([write("".join(map(form, [*typed_lists(items), *each * namespaces])))]).warnings
    assert ["--all-namespaces" in warning for warning in warnings] == [True] * warned


@pytest.mark.parametrize("order", [1, -1])
def test_of_two_versions_the_newer_counts_in_any_order(order, items, resident):
    def version(number, pod, **metadata):
        return pod | {"metadata": pod["metadata"] | {"resourceVersion": str(number)} | metadata}

    recreated = [version(9, resident("x-0", "1", "a")), version(10, resident("x-0", "1", "c"), uid="new")]
    finished = [
        version(1, resident("y-0", "1", "c")),
        version(2, resident("y-0", "1", "c")) | {"status": {"phase": "Failed"}},
    ]
    cluster = snapshot_of(items + (recreated + finished)[::order]).cluster
    assert (list(cluster.nodes["c"].pods), len(cluster.nodes["a"].pods)) == (["new"], 2)


@pytest.mark.parametrize("spelling", ["0.5", ".5", "500m", "5e-1", "+0.5", "0.0005k", "500000u", "500000000n", '"0.5"'])
def test_a_quantity_in_any_spelling(spelling, items, write):
    items[3]["spec"]["containers"][0]["resources"]["requests"]["cpu"] = "QUANTITY"
    forms = [to_yaml(items).replace("QUANTITY", spelling)]
    forms += [to_json(items).replace('"QUANTITY"', spelling)] if spelling in ("0.5", "5e-1") else []
    for form in forms:
        assert read_snapshot([write(form)]).cluster.pods["uid-web-1"].requests["cpu"] == 500


@pytest.mark.parametrize(
    "word",
    ["=", "<<", "2026-13-45", "2026-01-31", "on", "no", "true", "1.10", "0755", "12:30", "12e45678", "nan", "0x1F"],
)
def test_a_bare_yaml_scalar_stays_the_text_that_was_written(word, items, write):
    items[0]["metadata"]["labels"]["trap"] = "TRAP"
    snapshot = read_snapshot([write(to_yaml(items).replace("TRAP", word))])
    assert (snapshot.cluster.nodes["a"].node.labels["trap"], snapshot.warnings) == (word, ())


def test_yaml_as_it_is_written_by_hand(write):
    snapshot = read_snapshot([write("""
        kind: List
        items:
        - {kind: Node, metadata: {name: a}, spec: {unschedulable: yes}, status: {capacity: {cpu: 4, pods: 110}}}
        - kind: Pod
          metadata: {name: one, uid: same, creationTimestamp: 1970-01-01T00:01:00Z, ownerReferences: [
            {kind: Job, name: report, controller: true}]}
          spec: &spec
            nodeName: a
            priorityClassName: high
            tolerations:
            containers: [{resources: {requests: {cpu: 1}}}]
        - kind: Pod
          metadata: {name: two, uid: same, annotations: {rescheduler.io/evict: false}}
          spec: {priority: 7, <<: *spec}
        - {kind: PriorityClass, metadata: {name: high}, value: 1_000}
        - {kind: Job, metadata: {name: report, uid: its-own}, spec: {backoffLimit: 2}}
    """)])  # fmt: skip
    node = snapshot.cluster.nodes["a"]
    one, two = node.pods.values()
    assert (node.node.cordoned, node.free["cpu"], snapshot.now) == (True, 2000, 60)
    assert (one.spec.priority, two.spec.priority, two.marks.name) == (1000, 7, "DO_NOT_EVICT")
    assert [job.failures_left for job in snapshot.cluster.owners_of(one)] == [2]


REDACTED = "{peers: [{REDACTED: up, REDACTED: down, REDACTED: up}]}"
WIDGET = f"apiVersion: example.com/v1, metadata: {{name: w}}, spec: {{replicas: 2}}, status: {REDACTED}"


@pytest.mark.parametrize(
    "other",
    [
        f"{{kind: Widget, {WIDGET}}}",
        f"- {{{WIDGET}, kind: Node}}",
        f"items: [{{{WIDGET}}}]\nkind: WidgetList",
        f"kind: List\nitems: [{{kind: List, items: [{{kind: Widget, {WIDGET}}}]}}]",
        "kind: ConfigMap\ndata: {a: b}\ndata: {a: c}",
    ],
)
def test_a_repeated_key_in_a_kind_that_is_not_read_is_no_error(other, items, write):
    snapshot = read_snapshot([write(f"---\n{other}\n---\n{to_yaml(items)}")])
    assert contents(snapshot) == contents(snapshot_of(items))


@pytest.mark.parametrize(
    ("content", "line"),
    [
        (f"- {{kind: Widget, {WIDGET}}}\n- {{status: {REDACTED}, kind: Pod}}", 2),
        (f"items:\n- {{status: {REDACTED}}}\nkind: PodList", 2),
        (f"- {{kind: Widget, status: &shared {REDACTED}}}\n- {{kind: Pod, status: {{<<: *shared}}}}", 1),
        (f"kind: CronJob\nspec: {REDACTED}", 2),
    ],
)
def test_a_repeated_key_in_a_kind_that_is_read_is_refused(content, line, write):
    assert re.search(f"dump, line {line}, .*'REDACTED' is given twice", refusal(write(content)))


def test_a_hand_written_pod_gets_the_gentle_class_that_the_file_lacks(items):
    (pod,) = snapshot_of([items[0], objects.pod("p", priorityClassName=objects.GENTLE_CLASS)]).cluster.pods.values()
    assert (pod.spec.priority, pod.spec.may_preempt) == (10**9, False)


def test_a_custom_resource_is_a_workload_if_a_pod_leads_to_it(items):
    def pool(name):
        return objects.manifest("example.com/v1", "Pool", name, spec={"replicas": 2})

    replica_set = objects.replica_set("web")
    replica_set["metadata"]["ownerReferences"] = [{"kind": "Pool", "name": "used", "controller": True}]
    cluster = snapshot_of([pool("used"), pool("idle"), *items, replica_set]).cluster
    assert [owner.key for owner in cluster.owners_of(cluster.pods["uid-web-1"])][1:] == ["Pool default/used"]
    assert [each.name for each in cluster.all(Workload).values() if each.kind == "Pool"] == ["used"]


def test_a_dump_tells_its_time_and_version_by_its_nodes(items):
    resize = {"name": "main", "resources": {"requests": {"cpu": "2"}}}
    items[3]["status"]["containerStatuses"] = [resize]
    assert snapshot_of(items).cluster.pods["uid-web-1"].requests["cpu"] == 2000
    items[0]["status"]["nodeInfo"] = {"kubeletVersion": "v1.30.3-eks-1"}
    items[0]["status"]["conditions"][0]["lastHeartbeatTime"] = "1970-01-01T00:02:00Z"
    snapshot = snapshot_of(items)
    assert (snapshot.cluster.minor_version, snapshot.now) == (30, 120)
    assert snapshot.cluster.pods["uid-web-1"].requests["cpu"] == 1000


@pytest.mark.parametrize(("deadline", "now"), [("00:04:30", 240), ("01:00:00", 420)])
def test_a_deletion_shows_that_it_is_later_than_the_last_heartbeat(deadline, now, items):
    items[0]["status"]["conditions"][0]["lastHeartbeatTime"] = "1970-01-01T00:02:00Z"
    items[3]["metadata"]["deletionTimestamp"] = f"1970-01-01T{deadline}Z"
    assert snapshot_of(items).now == now


def by_team(items):
    term = {"topologyKey": objects.HOST, "labelSelector": {}, "namespaceSelector": {"matchLabels": {"team": "a"}}}
    items[6]["spec"]["affinity"] = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}
    return items


def mounting(items, *more):
    items[3]["spec"]["volumes"] = [objects.mount("data")]
    return [*items, *more]


@pytest.mark.parametrize(
    ("change", "missing", "command"),
    [
        (lambda items: items[:-1], "no PodDisruptionBudgets", "kubectl get poddisruptionbudgets -A"),
        (lambda items: items[1:], "1 missing node (a)", "kubectl get nodes -o"),
        (lambda items: items[:3], "no pods", "kubectl get pods -A"),
        (lambda items: items[:6] + items[7:], "all pods are in the namespace default", "kubectl get pods -A"),
        (mounting, "(default/data)", "kubectl get persistentvolumeclaims -A"),
        (lambda items: mounting(items, objects.bound_claim("data")[1]), "(default-data)", "get persistentvolumes -o"),
        (lambda items: mounting(items, *objects.bound_claim("data")), "no CSINodes", "kubectl get csinodes"),
        (lambda items: mounting(items, objects.claim("data", storageClassName="ssd")), "(ssd)", "get storageclasses"),
        (lambda items: [*items, objects.pod("p", priorityClassName="high")], "Class high", "get priorityclasses"),
        (by_team, "2 missing namespaces", "kubectl get namespaces"),
    ],
)
def test_a_dump_says_what_it_lacks_and_how_to_record_it(change, missing, command, items):
    warning = snapshot_of(change(items)).warnings[0]
    assert missing in warning
    assert command in warning


@pytest.mark.parametrize(
    ("api_version", "kind", "consequence"),
    [
        ("batch/v1", "Job", "none of those pods may be evicted"),
        ("apps/v1", "StatefulSet", "each is taken to be OrderedReady"),
        ("apps/v1", "ReplicaSet", "a pod whose template names a node"),
        ("v1", "ReplicationController", "a pod whose template names a node"),
    ],
)
def test_a_dump_without_a_pods_owner_says_what_follows(api_version, kind, consequence, items):
    items[3]["metadata"]["ownerReferences"][0] |= {"apiVersion": api_version, "kind": kind, "uid": "other"}
    warnings = [each for each in snapshot_of(items).warnings if f"kubectl get {kind.lower()}s -A" in each]
    assert len(warnings) == 1
    assert f"1 missing {kind} (web), so {consequence}" in warnings[0]


def test_an_empty_typed_list_shows_that_there_are_no_budgets(items, write):
    none = json.dumps({"apiVersion": "policy/v1", "kind": "PodDisruptionBudgetList", "items": None})
    assert read_snapshot([write(to_json(items[:-1]) + none)]).warnings == ()


@pytest.mark.parametrize(
    ("content", "phrase"),
    [
        (lambda items: "Error from server (Forbidden): jobs is forbidden\n" + to_yaml(items), "jobs is forbidden"),
        (lambda items: json.dumps(as_list(items) | {"metadata": {"continue": "abc"}}), "a page of a longer List"),
        (lambda items: to_json([*items, objects.pod("p") | {"kind": "pod "}]), "'pod ' are left out; write Pod"),
        (lambda items: to_json([*items, objects.budget("web")]), "default/web has no status"),
        (lambda items: to_json([*items, objects.pod("odd", "lots")]), "Pod default/odd cannot be read"),
    ],
)
def test_signs_of_an_incomplete_dump_are_warnings(content, phrase, items, write):
    (warning,) = read_snapshot([write(content(items))]).warnings
    assert phrase in warning


def test_many_unreadable_objects_are_summed_up(items):
    warnings = snapshot_of(items + [objects.pod(f"odd-{n}", "lots") for n in range(500)]).warnings
    assert (len(warnings), warnings[-1]) == (11, "490 more objects cannot be read in full")


@pytest.mark.parametrize("form", ["JSON", "JSON on one line", "YAML", "JSON array"])
def test_a_file_cut_anywhere_is_refused(form, items, write):
    whole = FORMS[form](items[2:5])
    end = whole.index("kind: List") if form == "YAML" else len(whole.rstrip())
    for length in range(len("apiVersion: v1\nitems:"), end, 7):
        message = refusal(write(whole[:length]))
        assert "dump, line " in message
        assert "truncated" in message, whole[:length][-40:]


def test_a_cut_in_the_indentation_is_a_cut(items, write):
    nodes = yaml.safe_dump_all(items[:3])
    assert "truncated" in refusal(write(nodes + "---\nkind: Pod\nmetadata:\n  name: web\n  "))
    assert not any("truncated" in each for each in read_snapshot([write(nodes + "  ")]).warnings)


@pytest.mark.parametrize("start", ['{"kind": "List", "items": [', "kind: List\nitems: ["], ids=["JSON", "YAML"])
def test_both_forms_nest_to_the_limit_and_no_further(start, write):
    def nested(deepest):
        levels = deepest - 2  # the items and the node are the first two
        node = json.dumps(objects.node("a") | {"extra": None}).replace("null", "[" * levels + "1" + "]" * levels)
        return write(start + node + ("]}" if start.startswith("{") else "]\n"))

    assert "a" in read_snapshot([nested(limits.DEEPEST_NESTING)]).cluster.nodes
    assert "nested more deeply than the limit" in refusal(nested(limits.DEEPEST_NESTING + 1))


@pytest.mark.parametrize(("version", "warned"), [("v1.34.9", False), ("v1.99.0", True)])
def test_a_newer_kubernetes_gets_a_warning(version, warned):
    node = objects.node("a")
    node["status"]["nodeInfo"] = {"kubeletVersion": version}
    assert any("is newer than" in each for each in snapshot_of([node]).warnings) == warned


def laughs():
    levels = [f"  l{n}: &l{n} [{', '.join([f'*l{n - 1}'] * 9)}]" for n in range(1, 12)]
    return "\n".join(["kind: Pod", "spec:", "  l0: &l0 [x]", *levels]) + "\n"


@pytest.mark.usefixtures("piece")
@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "dump: there is no object in it"),
        (
            "NAMESPACE   NAME    READY\nshop        web-1   1/1\n",
            "line 1, column 1: this is a table from `kubectl get`",
        ),
        (WARNINGS + "NAME   STATUS\na      Ready\n", "line 3, column 1: this is a table from `kubectl get`"),
        ("Name:         web-1\nNamespace:    shop\n", "text from `kubectl describe`"),
        ('{"kind": "Table", "rows": []}', "a table for display"),
        ('{"kind": "Status", "status": "Failure", "message": "pods is forbidden"}', "refusal: pods is forbidden"),
        ("error: You must be logged in to the server\n", "You must be logged in"),
        ("Dear diary\n", "line 1, column 1: this is neither a Kubernetes object nor a list"),
        ('{"name": "my-app"}', "it has no kind"),
        ('{"kind": "List", "items": [{"metadata": {}}]}', "an item of the list has no kind"),
        ('{"kind": "List", "items": [3]}', "an item of the list is not an object"),
        ('{"kind": "List", "items": 3}', "`items` is not a list"),
        ('{"items": [\n' + " " * 200 + '{"kind": Pod}' + " " * 200 + "]}", "line 2, column 210: malformed JSON"),
        ('{"kind": "List", "items": [{"kind": "Pod"} {}]}', "column 44: malformed JSON (expected ',' or ']'"),
        (WARNINGS + "kind: Pod\nspec:\n\tnodeName: a\nstatus: {}\n", "line 5, column 1: malformed YAML"),
        ("kind: Pod\nspec:\n  nodeName: a\n  nodeName: b\n", "line 4, column 3: 'nodeName' is given twice"),
        ("kind: Pod\nspec: {{ .Values.spec }}\n", "helm template"),
        ("kind: Pod\nspec: &loop [*loop]\n", "the alias *loop has no anchor"),
        ("kind: Pod\nmetadata:\n  name: web\nspec:\n  contai", "truncated"),
        (b"\x7fELF\x02\x01\x01\0\0\0", "binary data"),
        (b"PK\x03\x04\x14\0\0\0", "a zip archive"),
        (gzip.compress(b"\0" * 257 + b"ustar" + b"\0" * 250), "the tar archive is truncated or damaged"),
        (gzip.compress(b'{"kind": "List", "items": []}')[:-6], "the gzip data ends early"),
        (gzip.compress(b'{"kind": "List", "items": []}')[:-8] + b"12345678", "the gzip data is damaged"),
        (to_json([objects.pod("web")]), "there are no nodes in it; add the output of `kubectl get nodes -o json`"),
        ('{"kind": "List", "rescheduler": {"version": 2}, "items": []}', "format 2, and this release reads format 1"),
        ('{"kind": "List", "rescheduler": {"version": 1}, "items": []}', "is damaged (time is missing)"),
        ('{"kind": "Pod", "spec": ' + "[" * 100_000, "nested more deeply than the limit"),
        ("[" * 100_000, "nested more deeply than the limit"),
        ("kind: Pod\nspec: " + "[" * 100_000, "nested more deeply than the limit"),
        ('{"kind": "Pod", "spec": ' + "9" * 5000 + "}", "thousands of digits"),
        (laughs(), "aliases expand past the limit"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "bytes",
)
def test_what_is_no_snapshot_exits_2_with_one_line(content, message, write, capsys):
    path = write(content)
    assert invoke(["simulate", path]) == 2
    printed = capsys.readouterr()
    assert printed.err.startswith(f"error: {path}")
    assert message in printed.err
    assert (printed.out, printed.err.count("\n")) == ("", 1)


def test_a_path_that_leads_nowhere(tmp_path):
    assert "no such file" in refusal(str(tmp_path / "absent"))
    assert "has no .json" in refusal(str(tmp_path))


def test_a_file_over_the_size_limit_is_refused_unread(tmp_path):
    with (tmp_path / "huge").open("wb") as sparse:
        sparse.truncate(limits.LARGEST_FILE + 1)
    assert "larger than the limit of 8GiB" in refusal(str(tmp_path / "huge"))


def test_a_gzip_bomb_is_refused(write):
    assert "expands more than the limit" in refusal(write(gzip.compress(b" " * 2**20) * 4000))


@pytest.mark.parametrize("start", ['{"kind": "Pod", "spec": "', "kind: Pod\nspec: x\n ", "kind: Pod\nspec: "])
def test_an_endless_object_is_refused(start, write, monkeypatch):
    monkeypatch.setattr(limits, "LARGEST_OBJECT", 2**16)
    filling = "x\n " if start.endswith("\n ") else "xxx"
    assert "one object is larger than the limit" in refusal(write(start + filling * 2**19))


@pytest.mark.parametrize("item", [{"kind": "Widget"}, {}])
def test_too_many_objects_are_refused(item, write, monkeypatch):
    monkeypatch.setattr(limits, "MOST_OBJECTS", 5)
    assert "more objects than the limit" in refusal(write(to_json([item] * 6)))


@pytest.mark.parametrize("form", [to_json, to_yaml])
def test_a_list_may_be_larger_than_the_limit_on_one_object(form, items, resident, write, monkeypatch):
    monkeypatch.setattr(limits, "LARGEST_OBJECT", 2**16)
    monkeypatch.setattr(compression, "_PIECE", 2**12)
    many = [resident(f"web-{number}", "1", "c") for number in range(3, 300)]
    assert len(read_snapshot([write(form(items + many))]).cluster.pods) == 301


@pytest.mark.parametrize("order", [list, reversed])
@pytest.mark.parametrize(("minor", "swapping", "shrinking"), [(32, 3, 1), (36, 4, 1), (37, 3, 2)])
def test_a_resize_counts_the_same_whether_nodes_or_pods_come_first(order, minor, swapping, shrinking):
    def container(name, cpu):
        return {"name": name, "resources": {"requests": {"cpu": cpu}}}

    node, swaps, shrinks = objects.node("a", "8"), objects.pod("swaps"), objects.pod("shrinks", "1", nodeName="a")
    node["status"]["nodeInfo"] = {"kubeletVersion": f"v1.{minor}.0"}
    swaps["spec"] = {"nodeName": "a", "containers": [container("x", "1"), container("y", "2")]}
    swaps["status"] = {"containerStatuses": [container("x", "2"), container("y", "1")]}
    shrinks["status"] = {"resources": {"requests": {"cpu": "2"}}, "allocatedResources": {"cpu": "2"}}
    pods = snapshot_of(order([node, swaps, shrinks])).cluster.pods.values()
    assert {pod.name: pod.requests["cpu"] / 1000 for pod in pods} == {"swaps": swapping, "shrinks": shrinking}
