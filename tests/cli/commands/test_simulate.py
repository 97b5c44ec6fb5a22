from dataclasses import replace

import pytest
import yaml

from rescheduler.analysis import simulator
from rescheduler.core.plans.steps import to_the_end
from simulations import objects
from tests.cli.asking import ask, example, resident, stuck, written


def moves(plan):
    return {victim["pod"]: victim["landsOn"] for victim in plan["victims"]}


def test_the_document_of_a_plan():
    answer = ask("simulate", example("full-cluster"), "-o", "json")
    (plan,) = answer.json()["plans"]
    assert (answer.code, answer.err) == (0, "")
    assert set(answer.json()) == {"version", "plans", "displaced", "notJudged", "notes", "goesDown", "worse"}
    assert plan.pop("reason")
    assert plan.pop("stuckBecause")
    assert plan.pop("victims")[0] == {
        "restarts": [],
        "for": "kube-system/coredns-2",
        "pod": "shop/web-1",
        "node": "node-a",
        "landsOn": "node-b",
        "strandedBecause": None,
        "reason": "frees 1 CPU",
        "priority": 0,
        "budget": None,
        "surge": None,
        "waitsForAPeer": False,
    }
    assert plan == {
        "pod": "kube-system/coredns-2",
        "outcome": "evict",
        "node": "node-a",
        "group": None,
        "preempted": [],
        "preemptions": [],
        "blocker": None,
        "waitsForBudget": False,
        "then": None,
        "next": None,
        "goesDown": [],
        "holds": ["node-a"],
        "awaits": [],
        "proven": True,
        "runnerUp": {"node": "node-a", "victims": ["shop/search-1"], "lostBecause": "it strands 1 victim, not 0"},
        "critical": True,
    }


@pytest.mark.parametrize(
    ("name", "code", "node", "wanted"),
    [
        ("full-cluster", 0, "node-a", {"shop/web-1": "node-b", "shop/web-2": "node-c"}),
        ("scattered-gpus", 0, "gpu-a", {"ml/embed-1": "gpu-b", "ml/notebook-1": "gpu-c"}),
        ("zone-blocker", 0, "node-a", {"qa/load-test-1": "node-c"}),
        ("budget-blocks", 1, None, {}),
        ("replacement-preempts", 1, None, {}),
    ],
)
def test_each_example_is_complete_and_has_its_plan(name, code, node, wanted):
    answer = ask("simulate", "-f", example(name), "-o", "json")
    (plan,) = answer.json()["plans"]
    assert (answer.code, plan["node"], moves(plan), answer.err) == (code, node, wanted, "")


@pytest.mark.parametrize("command", [["simulate"], ["drill"], ["explain", "coredns-2"], ["explain", "db-0"]])
def test_every_form_gives_the_same_verdict_and_yaml_the_same_values(command):
    answers = {form: ask(*command, example("budget-blocks"), "-o", form) for form in ("json", "yaml", "table", "wide")}
    assert yaml.safe_load(answers["yaml"].out) == answers["json"].json()
    assert {answer.code for answer in answers.values()} == {int("db-0" not in command)}


def test_policy_and_cap_flags_apply():
    answer = ask("simulate", example("full-cluster"), "--prefer=fewest", "--max-evictions-per-hour=0", "-o", "json")
    assert moves(answer.json()["plans"][0]) == {"shop/search-1": None}
    assert "would hold back 1 rescue" in answer.json()["notes"][0]
    assert answer.code == 0


def test_a_surge_is_shown(tmp_path):
    snapshot = tmp_path / "surge.yaml"
    opted_in = 'name: checkout, annotations: {rescheduler.io/surge: "true"}}\n  spec: {replicas'
    snapshot.write_text(example("budget-blocks").read_text().replace("name: checkout}\n  spec: {replicas", opted_in))
    assert "node-b (surge: Deployment shop/checkout starts a spare first)" in ask("simulate", snapshot, "--surge").out
    assert "Deployment shop/checkout" in ask("drill", snapshot, "--surge").out.partition("Surges")[2]


def test_a_manifest_is_critical_only_in_a_trusted_namespace(tmp_path):
    manifest = objects.deployment("mesh", "2", priorityClassName=objects.GENTLE_CLASS)
    del manifest["metadata"]["namespace"]
    question = "simulate", example("two-zones"), "--add", written(tmp_path / "mesh.json", manifest), "-o", "json"
    refused, rescued = ask(*question), ask(*question, "-n", "kube-system")
    assert (refused.code, refused.json()["plans"][0]["victims"]) == (1, [])
    assert "is kept to trusted namespaces, and default is not one" in refused.json()["plans"][0]["reason"]
    assert (rescued.code, rescued.json()["plans"][0]["outcome"]) == (0, "evict")


def test_a_manifest_of_a_workload_that_exists_reuses_its_room(tmp_path):
    manifest = objects.critical_deployment("ingress", "3", spec={"strategy": {"type": "Recreate"}})
    answer = ask("simulate", example("two-zones"), "--add", written(tmp_path / "ingress.json", manifest), "-o", "json")
    assert [(plan["outcome"], plan["node"]) for plan in answer.json()["plans"]] == [("fits", "east-1")]


def test_a_daemon_set_skips_a_removed_node():
    what_if = "--add", example("manifests/log-agent"), "--remove-node", "node/west-1"
    document = ask("simulate", example("two-zones"), *what_if, "-o", "json").json()
    assert sorted(plan["node"] for plan in document["plans"]) == ["east-1", "east-2", "west-2"]
    assert document["displaced"] == [
        {"pod": "shop/db-0", "node": "west-1", "landsOn": None, "preempted": [], "preemptions": []}
    ]


def test_removing_every_node_blocks():
    answer = ask("simulate", example("full-cluster"), "--remove-node", "node-a,node-b", "--remove-node", "node-c")
    assert answer.code == 1
    assert "The removed nodes had 5 ordinary pods; 0 can move." in answer.out


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--remove-node", "node-aa"], "there is no node 'node-aa'; did you mean node-a"),
        (["--remove-node", ""], "the nodes are node-a, node-b, node-c"),
        (["--add", "absent.yaml"], "absent.yaml"),
        (["-o", "xml"], "'xml' is not one of"),
    ],
)
def test_bad_input_is_one_line_and_exit_2(arguments, words):
    answer = ask("simulate", example("full-cluster"), *arguments)
    assert (answer.code, answer.out, answer.err.count("\n")) == (2, "", 1)
    assert words in answer.err


def test_a_long_report_is_brief_unless_wide(tmp_path):
    items = [stuck(f"huge-{n:02}", "9") for n in range(12)]
    for n in range(12):
        items += objects.node(f"n{n}", "1"), resident(f"web-{n:02}", "1", f"n{n}"), stuck(f"dns-{n:02}", "1")
    snapshot = written(tmp_path / "many.json", *items)
    brief, wide = ask("simulate", snapshot).out, ask("simulate", snapshot, "-o", "wide").out
    assert len(brief.splitlines()) < 30
    assert all(f"default/web-{n:02}" in brief and f"kube-system/huge-{n:02}" in wide for n in range(12))
    assert wide.count("BEFORE") == 12


def test_names_cannot_act_on_the_terminal(tmp_path):
    name = "[red]\x1b[2J\nEVICT"
    snapshot = written(tmp_path / "odd.json", objects.node("a", "1"), resident(name, "1", "a"), stuck("dns", "1"))
    printed = ask("simulate", snapshot).out
    assert "default/[red]\\x1b[2J\\nEVICT" in printed
    assert "\x1b" not in printed


@pytest.mark.parametrize("command", [["simulate"], ["simulate", "-o", "html"], ["explain", "coredns-2"], ["drill"]])
def test_a_search_that_ran_out_of_steps_says_so(monkeypatch, command):
    assert "Unproven" not in ask(*command, example("full-cluster")).out
    monkeypatch.setattr(simulator, "to_the_end", lambda search: replace(to_the_end(search), proven=False))
    assert "Unproven" in ask(*command, example("full-cluster")).out
