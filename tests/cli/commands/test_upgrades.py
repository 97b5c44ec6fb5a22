"""The forecasts of an upgrade: new nodes, waves that restart, spares without annotations, and a wider drill."""

from pathlib import Path

import pytest

from rescheduler.core.drain.roll import RollRecord, RollStage
from rescheduler.schema.stored.roll import read_roll, write_roll
from simulations import objects as o
from tests.cli.asking import ask, stuck, written
from tests.cli.commands.dumps import NODES, budget, forecast, node, owned, pod_of, running

ZONE = "topology.kubernetes.io/zone"
FULL = [*NODES, *running(o.replica_set("web", "3", replicas=2), "a", "b")]


def answer(tmp_path, items, *words):
    return ask(*words, "-f", written(tmp_path / "dump.json", *items))


def test_a_node_that_only_lacks_room_names_the_flag_and_with_it_the_forecast_counts_the_nodes(tmp_path):
    (blocker,) = forecast(tmp_path, FULL)["blockers"]
    assert (blocker["flag"], blocker["remedy"][0]["text"].startswith("give --scale-up")) == ("--scale-up", True)
    for more in (), ("--max-stranded=5",):
        found = answer(tmp_path, FULL, "drain", "a", "b", "--scale-up", "-o", "json", *more)
        assert (found.code, [each["count"] for each in found.json()["asksFor"]]) == (0, [2])
    assert "Asks for 1 node like a" in " ".join(answer(tmp_path, FULL, "drain", "a", "--scale-up").out.split())


def test_no_new_node_helps_a_pod_that_its_budget_pins(tmp_path):
    found = answer(tmp_path, [*FULL, budget("web", healthy=2, expected=2)], "drain", "a", "--scale-up", "-o", "json")
    assert (found.code, [each["rule"] for each in found.json()["nodes"][0]["blockers"]]) == (1, ["budget"])


@pytest.mark.parametrize(
    ("labels", "items", "waves"),
    [
        ({}, [], [["a"], ["b", "c"]]),
        ({"node-role.kubernetes.io/control-plane": ""}, [], [["a"], ["b"], ["c"]]),
        ({}, running(o.daemon_set("ingress"), "b", "c"), [["a"], ["b"], ["c"]]),
        ({}, running(o.daemon_set("ingress"), "a", "b", "c"), [["a"], ["b", "c"]]),
    ],
    ids=["nothing", "the control plane", "all of a DaemonSet", "part of one"],
)
def test_nodes_do_not_restart_together_if_that_takes_down_what_no_eviction_moves(tmp_path, labels, items, waves):
    nodes, words = [node(name, labels=labels) for name in "abc"], ("--replace", "--ignore-daemonsets", "-o", "json")
    assert answer(tmp_path, [*nodes, *items], "drain", *"abc", *words).json()["waves"] == waves


@pytest.mark.parametrize(
    "words",
    [("--exec=true",), ("--replace", "--exec=true", "-f", "x"), ("--replace", "--exec= "), ("--replace",)],
)
def test_exec_needs_replace_and_a_live_cluster(words):
    found = ask("drain", "a", *words)
    assert (found.code, len(found.err.splitlines()), "--exec" in found.err) == (2, 1, True)


def test_format_1_of_a_rolling_runs_record_is_still_read_and_written():
    text = (Path(__file__).parents[2] / "fixtures" / "roll-v1.json").read_text().strip()
    record = RollRecord("b5bea41b6c623f7c", RollStage.RAN, 1780920000.0, {"web": 2}, ("agent",), "uid/boot")
    assert (read_roll(text), write_roll(record)) == (record, text)


def deployed(annotation=None, **spec):
    top = o.deployment("web", spec=spec)
    top["metadata"]["annotations"] = {"rescheduler.io/surge": annotation} if annotation else {}
    top["status"] = dict.fromkeys(("replicas", "updatedReplicas", "availableReplicas"), 1)
    return [*NODES, top, owned(top, below := o.replica_set("web")), pod_of(below, "web-0", "a")]


@pytest.mark.parametrize(
    ("items", "surge"),
    [
        (deployed(), "Deployment default/web"),
        (deployed("false"), None),
        (deployed("no, thanks"), None),
        (deployed(strategy={"type": "Recreate"}), None),
        (deployed(strategy={"rollingUpdate": {"maxSurge": 0}}), None),
        (deployed("true", strategy={"type": "Recreate"}), "Deployment default/web"),
        ([*NODES, *running(o.replica_set("web"), "a")], None),
    ],
)
def test_surge_all_takes_a_max_surge_for_consent(tmp_path, items, surge):
    assert [each["surge"] for each in forecast(tmp_path, items, "--surge-all")["moves"]] == [surge]


def test_without_that_flag_goes_down_names_it_and_a_rescue_has_it_too(tmp_path):
    assert "--surge-all each Deployment" in " ".join(answer(tmp_path, deployed(), "drain", "a", "--surge").out.split())
    dns = stuck("dns", "4", nodeSelector={o.HOST: "a"})
    for flag, spares in ("--surge", 0), ("--surge-all", 1):
        (plan,) = answer(tmp_path, [*deployed(), dns], "simulate", flag, "-o", "json").json()["plans"]
        assert sum(bool(each["surge"]) for each in plan["victims"]) == spares


def test_a_drill_of_all_workloads_lists_those_that_a_loss_leaves_short_worst_first(tmp_path):
    nodes = [node(name, "4", labels={ZONE: zone}) for name, zone in {"a": "east", "b": "east", "c": "west"}.items()]
    items = [
        *nodes,
        *running(o.replica_set("web", "3", replicas=3), "a", "b", "c"),
        *running(o.replica_set("shop", "100m", replicas=2, nodeSelector={ZONE: "east"}), "a", "b"),
        *running(o.replica_set("free", "100m"), "a"),
        *running(o.daemon_set("agent"), "a", "b", "c"),
        *running(o.job("report", "500m", nodeSelector={ZONE: "west"}), "c"),
    ]
    assert answer(tmp_path, items, "drill").code == 0

    found = answer(tmp_path, items, "drill", "--all-workloads", "-o", "json")

    east = [{"kind": "zone", "subject": "east"}]
    assert (found.code, [tuple(each.values()) for each in found.json()["workloads"]]) == (
        1,
        [("ReplicaSet default/shop", "down", 2, 0, east, 0), ("ReplicaSet default/web", "short", 3, 1, east, 4)],
    )
    for form in "table", "html":
        assert "0 of 2 pods" in answer(tmp_path, items, "drill", "--all-workloads", "-o", form).out
