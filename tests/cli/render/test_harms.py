"""Every format says the harm of its advice, and which workloads a plan takes down."""

import pytest

from simulations import objects
from tests.cli.asking import ask, example, resident, spent_budget, stuck, written

PAUSED = example("bad-night")
STRANDS = "that strands shop/web-1; takes down ReplicaSet shop/web."


def words(*arguments):
    return " ".join(ask(*arguments).out.split())


@pytest.fixture
def only_replica(tmp_path):
    nodes = objects.node("a", "2"), objects.node("b", "1")
    return written(tmp_path / "cluster.json", *nodes, resident("db", "1", "a"), stuck("dns", "2"))


@pytest.mark.parametrize("command", ["status", "simulate", "drill"])
@pytest.mark.parametrize("form", ["table", "wide", "html"])
def test_resuming_the_controller_says_what_its_plan_would_do(command, form):
    assert STRANDS in words(command, PAUSED, "-o", form).replace("That", "that")


def test_the_documents_have_those_harms():
    status, (plan,) = ask("status", PAUSED, "-o", "json").json(), ask("simulate", PAUSED, "-o", "json").json()["plans"]
    harms = [
        {"kind": "stranded", "subject": "shop/web-1", "text": "strands shop/web-1"},
        {"kind": "goes_down", "subject": "ReplicaSet shop/web", "text": "takes down ReplicaSet shop/web"},
    ]
    holders = status["controller"]["faults"][0], status["problems"][0], plan
    assert [each["next"]["harms"] for each in holders] == [harms] * 3


@pytest.mark.parametrize("form", ["table", "html"])
def test_a_drain_says_the_harm_of_each_alike_blocker_once(tmp_path, form):
    bare = (objects.pod(name, "100m", nodeName="a") for name in "xy")
    pinned = resident("db", "1", "a"), spent_budget("db")
    path = written(tmp_path / "cluster.json", objects.node("a", "2"), objects.node("b", "2"), *bare, *pinned)
    said = words("drain", "a", "-f", path, "-o", form)
    assert said.count("Give --force.") == 1
    assert "Harm: that loses the work of default/x, default/y; strands default/x" in said
    assert "Harm: that takes down ReplicaSet default/db." in said


def test_the_opt_in_is_shown_even_behind_three_harmless_remedies():
    said = words("explain", "coredns-2", example("budget-blocks"))
    assert "4. Remove the do-not-evict annotation from ml/training-1, and have the owner" in said
    assert "Harm: that loses the work of ml/training-1" in said


def test_status_and_explain_name_the_workload_that_goes_down(only_replica):
    for form in "table", "html":
        assert "That plan takes down ReplicaSet default/db." in words("status", only_replica, "-o", form)
    for pod in "dns", "db":
        assert "Goes down ReplicaSet default/db" in words("explain", pod, only_replica)
    documents = (
        ask("status", only_replica, "-o", "json").json()["problems"][0],
        ask("explain", "db", only_replica, "-o", "json").json(),
        ask("explain", "dns", only_replica, "-o", "json").json()["plan"],
    )
    assert [each["goesDown"] for each in documents] == [["ReplicaSet default/db"]] * 3
