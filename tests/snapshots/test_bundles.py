"""Support bundles, as directories and as archives: each gives the cluster of a plain dump, or says what it lacks."""

import gzip
import io
import json
import sys
import tarfile
from collections import defaultdict

import pytest
import yaml

from rescheduler.core.index.cluster import Value
from rescheduler.errors import BadInput
from rescheduler.snapshots.assembly import snapshot_of
from rescheduler.snapshots.manifests.reader import read_additions
from rescheduler.snapshots.parsing import limits
from rescheduler.snapshots.reader import read_snapshot
from simulations import objects

PLURALS = {"Pod": "pods", "ReplicaSet": "replicasets", "PodDisruptionBudget": "pod-disruption-budgets"}
FOLDERS = {"Node": "node", "Pod": "pod", "ReplicaSet": "replicasets", "PodDisruptionBudget": "pdbs"}
CUT_POD = json.dumps(objects.pod("cut"))[:-9]


def bare(item):
    return {key: value for key, value in item.items() if key not in ("kind", "apiVersion")}


def namespace_of(item):
    return item["metadata"].get("namespace", "")


def troubleshoot(items, wrap=lambda listed: {"metadata": {}, "items": listed}):
    files = defaultdict(list)
    for item in items:
        place = "nodes" if item["kind"] == "Node" else f"{PLURALS[item['kind']]}/{namespace_of(item)}"
        files[f"cluster-resources/{place}.json"].append(bare(item))
    return {path: json.dumps(wrap(listed)) for path, listed in files.items()}


def insights(items):
    paths = (f"config/{FOLDERS[each['kind']]}/{namespace_of(each)}/{each['metadata']['name']}.json" for each in items)
    return {path.replace("//", "/"): json.dumps(bare(item)) for path, item in zip(paths, items, strict=True)}


def must_gather(items):
    def path(item):
        scope = f"namespaces/{namespace_of(item)}" if namespace_of(item) else "cluster-scoped-resources"
        group = item["apiVersion"].rpartition("/")[0] or "core"
        return f"image/{scope}/{group}/{item['kind'].lower()}s/{item['metadata']['name']}.yaml"

    return {path(item): yaml.safe_dump(bare(item)) for item in items}


def plain(items):
    return {"all.json": json.dumps(items)}


def entry(name, content="", **fields):
    header, data = tarfile.TarInfo(name), content if isinstance(content, bytes) else content.encode()
    for field, value in ({"size": len(data)} | fields).items():
        setattr(header, field, value)
    return header.tobuf() + data + bytes(-len(data) % tarfile.BLOCKSIZE)


def tar(files, *more):
    """Return an archive with the files in the reverse of the order in which a directory is read."""
    return b"".join([*(entry(f"./b/{path}", files[path]) for path in sorted(files, reverse=True)), *more, bytes(1024)])


@pytest.fixture(params=["directory", "tar", "tgz"])
def bundle(request, write, tmp_path):
    def save(files):
        if request.param != "directory":
            return write(tar(files) if request.param == "tar" else gzip.compress(tar(files)), "bundle")
        for path, content in files.items():
            write(content, f"bundle/b/{path}")
        return str(tmp_path / "bundle")

    return save


def values(snapshot):
    return {kind: dict(snapshot.cluster.all(kind)) for kind in Value.__args__}


@pytest.mark.parametrize("layout", [troubleshoot, lambda items: troubleshoot(items, list), insights, must_gather])
def test_a_place_gives_the_kind(layout, items, bundle):
    snapshot = read_snapshot([bundle(layout(items))])
    assert values(snapshot) == values(snapshot_of(items))
    lacks = {insights: "only some pods and budgets", must_gather: "lacks most namespaces"}
    assert [lacks[layout] in each for each in snapshot.warnings] == [True] * (layout in lacks)


@pytest.mark.parametrize("layout", [troubleshoot, insights, must_gather])
@pytest.mark.parametrize("namespace", ["jobs", "nodes", "services", "events"])
def test_a_namespace_named_like_a_resource_misleads_nothing(layout, namespace, items, bundle):
    items[3]["metadata"]["namespace"] = items[-1]["metadata"]["namespace"] = namespace
    assert values(read_snapshot([bundle(layout(items))])) == values(snapshot_of(items))


def test_files_that_hold_nothing_needed_cost_one_warning(items, bundle):
    others = {
        "cluster-resources/custom-resource-definitions.json": '{"items": [{"metadata": {"name": "widgets"}}]}',
        "cluster-resources/custom-resources/nodes.example.com/a.json": '{"metadata": {"name": "z"}}',
        "cluster-resources/pods/logs/default/web-1/main.log": "{ not json",
        "cluster-resources/ingresses-errors.json": '{"shop": "forbidden"}',
        "probe/probe.json": json.dumps(bare(objects.pod("probe"))),
        "summary.json": '{"items": [{"count": 1}]}',
        "analysis.json": "[]",
    }
    snapshot = read_snapshot([bundle(troubleshoot(items) | others)])
    assert values(snapshot) == values(snapshot_of(items))
    (warning,) = snapshot.warnings
    assert "6 files with no object of a known kind: b/cluster-resources/custom-resource-definitions.json" in warning


@pytest.mark.parametrize(
    ("layout", "path", "content"),
    [
        (troubleshoot, "cluster-resources/custom-resources/pools.example.com/a.yaml", "- kind: Pool\n  ip: ***:1\n"),
        (troubleshoot, "cluster-resources/events/shop.json", '{"items": [{"involvedObject": {"kind": "Pod"'),
        (insights, "config/clusteroperator/dns.json", '{"metadata": {"name": "dns"'),
        (must_gather, "image/namespaces/shop/core/secrets.yaml", "Error from server (Forbidden): it is forbidden\n"),
        (troubleshoot, "analysis.json", '[{"name": "a", "involvedObject": {"kind": "Pod"'),
        (troubleshoot, "metrics.json.gz", gzip.compress(b'{"status": "success"}', mtime=0)[:20]),
    ],
    ids=lambda value: value[:40] if isinstance(value, str) else None,
)
def test_in_a_bundle_a_damaged_file_in_the_place_of_something_else_is_passed_over(layout, path, content, items, bundle):
    snapshot = read_snapshot([bundle(layout(items) | {path: content})])
    assert values(snapshot) == values(snapshot_of(items))
    assert snapshot.warnings[-1].endswith(f"cannot be read, outside the places of the kinds that plans need: b/{path}")


@pytest.mark.parametrize(
    ("layout", "path", "content"),
    [
        (troubleshoot, "cluster-resources/pods/shop.json", '{"meta'),
        (troubleshoot, "cluster-resources/pods/shop.json", ""),
        (troubleshoot, "cluster-resources/pods/shop.json", '{"items": [{}]}'),
        (troubleshoot, "cluster-resources/pod-disruption-budgets/shop.json", "upstream timed out"),
        (troubleshoot, "cluster-resources/pods/shop.json", '{"error": "pods is forbidden"}'),
        (troubleshoot, "cluster-resources/pods/shop.json", '{"kind": "error", "code": 403}'),
        (troubleshoot, "cluster-resources/pod-disruption-budgets/shop.json", '["forbidden"]'),
        (troubleshoot, "cluster-resources/nodes.json", "{}"),
        (insights, "config/pod/shop/web-1.json", ""),
        (plain, "pdbs.yaml", "error_code: 403\n"),
        (plain, "nodes/hardware.json", '{"metadata": {"name": "hw"}, "cpus": 4}'),
        (plain, "pods/shop/web-1.json", '{"metadata": {"name": "d"'),
        (troubleshoot, "cluster-resources/resource-quota/shop.json", '{"items": ['),
        (troubleshoot, "extra.json", json.dumps(objects.pod("whole")) + CUT_POD),
        (troubleshoot, "pdbs.json", '{"api'),
        (plain, "secrets.json", "Error from server (Forbidden): secrets is forbidden\n"),
        (plain, "roles.json", '{"kind": "RoleList", "items": [{"metadata": {'),
        (plain, "metrics.json", '{"status": "success", "data": [1, '),
        (plain, "Chart.json", '{"name": "shop",}'),
        (plain, "pods-errors.json", '{"a": "it is forbid'),
        (insights, "config/node/d.json", '{"metadata": {"name": "d"'),
        (plain, "more.json", '{"metadata": {"name": "d"'),
        (plain, "more.json", '{"api'),
        (plain, "more.json", json.dumps({"items": [bare(objects.budget("web", minAvailable=1))]})),
        (plain, "services.json", json.dumps(objects.pod("whole")) + CUT_POD),
    ],
    ids=lambda value: value[:40] if isinstance(value, str) else None,
)
def test_a_damaged_file_that_may_be_needed_stops_the_command(layout, path, content, items, bundle):
    with pytest.raises(BadInput, match=f"bundle/b/{path}"):
        read_snapshot([bundle(layout(items) | {path: content})])


@pytest.mark.parametrize(
    ("name", "consequence"),
    [
        ("pod-disruption-budgets-errors", "a victim that a budget protects"),
        ("pod-disruption-budgets-info", "a victim that a budget protects"),
        ("pods-errors", "nodes may look emptier"),
        ("resource-quota-errors", "kubectl get resourcequotas"),
    ],
)
@pytest.mark.parametrize("errors", ['{\n  "shop": "it is forbidden"\n}', '["it is forbidden"]', '{"a": "it is forbid'])
def test_a_kind_that_could_not_be_collected_is_a_warning(name, consequence, errors, items, bundle):
    (warning,) = read_snapshot([bundle(troubleshoot(items) | {f"cluster-resources/{name}.json": errors})]).warnings
    assert "it is forbid" in warning
    assert consequence in warning


@pytest.mark.parametrize("errors", ["", "null", "[]", "{}\n"])
def test_an_empty_list_of_errors_is_no_warning(errors, items, bundle):
    assert read_snapshot([bundle(troubleshoot(items) | {"cluster-resources/pods-errors.json": errors})]).warnings == ()


@pytest.mark.parametrize("content", ["null", "[]", "[\n]\n"])
@pytest.mark.parametrize("resource", ["pods", "pod-disruption-budgets", "jobs"])
def test_an_empty_list_is_no_warning(resource, content, items, bundle):
    snapshot = read_snapshot([bundle(troubleshoot(items) | {f"cluster-resources/{resource}/idle.json": content})])
    assert (values(snapshot), snapshot.warnings) == (values(snapshot_of(items)), ())


@pytest.mark.parametrize("folder", ["nodes/a", "pods/shop", "deployments/shop", "cluster-resources/pods/logs/shop"])
@pytest.mark.parametrize("content", ["", '{"error": "x"}', '{"metadata": {"name": "hw"}, "cpus": 4}', '{"level": "in'])
def test_a_folder_further_up_promises_nothing(folder, content, items, bundle):
    snapshot = read_snapshot([bundle(troubleshoot(items) | {f"{folder}/facts.json": content})])
    assert values(snapshot) == values(snapshot_of(items))
    (warning,) = snapshot.warnings
    assert warning.endswith("facts.json")


def test_a_folder_further_up_gives_the_kind_that_the_fields_agree_with(items, bundle):
    node, budget = objects.node("z"), objects.budget("web") | {"status": {"disruptionsAllowed": 0}}
    files = {"nodes/z/node.json": json.dumps(bare(node)), "pdbs/default/web.json": json.dumps(bare(budget))}
    assert values(read_snapshot([bundle(plain(items) | files)])) == values(snapshot_of([*items, node, budget]))


OVERSIZED = pytest.mark.parametrize(
    "data", [json.dumps("x" * 2**17), json.dumps([1] * 2000), "[" * 300 + "]" * 300], ids=["text", "values", "nesting"]
)


@pytest.fixture
def low_limits(monkeypatch):
    monkeypatch.setattr(limits, "LARGEST_OBJECT", 2**16)
    monkeypatch.setattr(limits, "MOST_VALUES", 1000)


@OVERSIZED
@pytest.mark.usefixtures("low_limits")
@pytest.mark.parametrize("path", ["monitoring/targets.json", "nodes/a/stats.json", "configmaps/shop.json"])
def test_in_a_bundle_an_oversized_unrelated_file_is_passed_over(path, data, items, bundle):
    snapshot = read_snapshot([bundle(troubleshoot(items) | {path: f'{{"kind": "Report", "data": {data}}}'})])
    assert values(snapshot) == values(snapshot_of(items))
    (warning,) = snapshot.warnings
    assert "passed over 1 file past a limit on one object" in warning


@OVERSIZED
@pytest.mark.usefixtures("low_limits")
@pytest.mark.parametrize(("layout", "path"), [(troubleshoot, "cluster-resources/jobs/a.json"), (plain, "more.json")])
def test_an_oversized_file_that_may_be_needed_stops_the_command(layout, path, data, items, bundle):
    content = f'{{"apiVersion": "v1", "kind": "ConfigMap", "data": {data}}}'
    with pytest.raises(BadInput, match=f"{path}.*than the limit"):
        read_snapshot([bundle(layout(items) | {path: content})])


def test_of_two_copies_the_later_name_counts(items, bundle):
    files = {"a.json": json.dumps(items), "b.json": json.dumps(objects.node("c", "9")), ".hidden/c.json": "{"}
    assert read_snapshot([bundle(files)]).cluster.nodes["c"].free["cpu"] == 9000


def test_no_damaged_manifest_is_passed_over(items, bundle):
    files = {"pod.json": json.dumps(objects.pod("new")), "nightly.json": '{"kind": "CronJobList", "items": ['}
    with pytest.raises(BadInput, match=r"nightly\.json"):
        read_additions([bundle(files)], snapshot_of(items))


def test_an_archive_on_standard_input(items, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(gzip.compress(tar(troubleshoot(items))))))
    assert values(read_snapshot(["-"])) == values(snapshot_of(items))


@pytest.mark.parametrize(("kind", "target"), [(tarfile.SYMTYPE, "b/z.json"), (tarfile.LNKTYPE, "./b/z.json")])
def test_a_link_within_an_archive_is_followed(kind, target, items, write):
    files = plain(items) | {"z.json": json.dumps({"metadata": {"name": "z"}, "spec": {}})}
    archive = write(tar(files, entry("nodes.json", type=kind, linkname=target)))
    assert "z" in read_snapshot([archive]).cluster.nodes


@pytest.mark.parametrize("target", ["{outside}", "../outside.json", "nodes.json"])
def test_a_link_never_leads_out_of_an_archive(target, items, write):
    outside = write(json.dumps(objects.node("z")), "outside.json")
    link = entry("nodes.json", type=tarfile.SYMTYPE, linkname=target.format(outside=outside))
    with pytest.raises(BadInput, match=r"nodes\.json: this is a link to no"):
        read_snapshot([write(tar(plain(items), link), "in/archive.tar")])


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_an_archive_cut_anywhere_is_refused(pack, items, write):
    whole = pack(tar(troubleshoot(items) | {"log.txt": "x" * 2000}))
    for length in range(512, len(whole) - 512 * (pack is bytes), 128):
        with pytest.raises(BadInput, match="truncated"):
            read_snapshot([write(whole[:length])])


@pytest.mark.parametrize(
    ("more", "message"),
    [
        (b"x" * 512, "truncated or damaged"),
        (entry("a.log", size=2**50), "truncated or damaged"),
        (entry("x" * 2**18), "header is larger than the limit"),
        (entry("a.log") * 100, "more entries in the archive than the limit"),
        (entry("a.log", bytes(2**23)), "expands more than the limit"),
        (b"".join(entry(f"{n}.json.gz", gzip.compress(b" " * 2**19)) for n in range(20)), "expands more than the"),
    ],
    ids=["bad header", "bad size", "long name", "entries", "bomb", "bombs inside"],
)
def test_an_archive_is_held_to_the_limits(more, message, write, monkeypatch):
    monkeypatch.setattr(limits, "MOST_ARCHIVE_ENTRIES", 50)
    monkeypatch.setattr(limits, "FREE_EXPANSION", 2**20)
    with pytest.raises(BadInput, match=message):
        read_snapshot([write(gzip.compress(tar(plain([objects.node("a")]), more)))])
