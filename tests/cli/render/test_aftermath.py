"""What simulate, explain and drill show of preempted pods, and of victims that may not be made again."""

import re

import pytest

from simulations import objects
from tests.cli.asking import ask, example, resident, spent_budget, stuck, system_agent, written

SYSTEM = {"namespace": "kube-system", "priorityClassName": "system-cluster-critical"}


def words(answer):
    return " ".join(answer.out.split())


@pytest.fixture
def chain(tmp_path):
    """DNS fits only on a. The replacement of its victim preempts on b, and that pod's replacement lands on c."""
    nodes = objects.node("a", "3"), objects.node("b", "2"), objects.node("c", "1")
    pods = resident("api", "2", "a", priority=10), resident("batch", "1", "b"), stuck("dns", "3", priority=100)
    return written(tmp_path / "chain.json", *nodes, *pods)


@pytest.fixture
def with_agent(tmp_path):
    """Returns the arguments that add a pod of system priority to these objects."""
    added = written(tmp_path / "agent.json", system_agent())
    return lambda *items: (written(tmp_path / "cluster.json", *items), "--add", added)


def test_a_plan_shows_whom_a_replacement_preempts(chain):
    (plan,) = ask("simulate", chain, "-o", "json").json()["plans"]
    assert (plan["outcome"], plan["preempted"]) == ("evict", ["default/batch"])
    assert plan["preemptions"] == [
        {
            "pod": "default/batch",
            "node": "b",
            "priority": 0,
            "by": "default/api+",
            "landsOn": "c",
            "brokenBudget": None,
            "protection": None,
        }
    ]
    for command in ["simulate"], ["explain", "dns"], ["drill", "-o", "wide"]:
        assert "PREEMPTED NODE PRIORITY FOR LANDS ON default/batch b 0 default/api+ c" in words(ask(*command, chain))
    assert "1 rescued. 1 victim, 1 pod preempted, none stranded." in words(ask("simulate", chain))


def test_a_running_pod_shows_its_part_in_a_chain(chain):
    assert "Preempts default/batch on b, for its replacement; it lands on c" in words(ask("explain", "api", chain))
    assert ask("explain", "api", chain, "-o", "json").json()["preempted"] == ["default/batch"]
    assert "would preempt it in the course of the plan for kube-system/dns" in words(ask("explain", "batch", chain))
    assert ask("explain", "batch", chain, "-o", "json").json()["preemptedFor"] == "kube-system/dns"


def test_the_schedulers_own_preemption_is_not_called_a_fit(with_agent):
    question = with_agent(objects.node("a", "1"), resident("db", "1", "a"), spent_budget("db"))
    (plan,) = ask("simulate", *question, "-o", "json").json()["plans"]
    assert (plan["outcome"], plan["preemptions"][0]["brokenBudget"]) == ("fits", "default/db")
    for command in ["simulate"], ["explain", "agent"]:
        shown = words(ask(*command, *question))
        assert shown.startswith("PREEMPTS kube-system/agent -> a")
        assert "default/db a 0 kube-system/agent stranded breaks the budget default/db" in shown
        assert not re.search("FITS|without evictions|no eviction", shown)
    summary = (
        "1 pod preempted, 1 stranded. ReplicaSet default/db would go down. Preemption breaks the budget default/db."
    )
    assert words(ask("simulate", *question)).endswith(summary)


def test_an_overridden_protection_is_named_and_stays_text(with_agent):
    name = "[red]\x1b[2J"
    question = with_agent(
        objects.node("a", "1"), resident(name, "1", "a", annotations={"rescheduler.io/evict": "false"})
    )
    (plan,) = ask("simulate", *question, "-o", "json").json()["plans"]
    assert plan["preemptions"][0]["protection"]["rule"] == "opted_out"
    shown = words(ask("simulate", *question))
    assert "overrides the rule opted_out (it is marked not to be evicted)" in shown
    assert shown.endswith("overrides the protection of default/[red]\\x1b[2J.")
    assert "\x1b" not in shown
    shown = words(ask("explain", name, *question))
    assert shown.startswith("PROTECTED")
    assert shown.endswith("kube-scheduler would preempt it for kube-system/agent")


def test_many_preemptions_are_brief_and_the_harm_comes_first(tmp_path):
    items = [
        each for n in range(40) for each in (objects.node(f"n{n:02}", "1"), resident(f"web-{n:02}", "1", f"n{n:02}"))
    ]
    added = written(tmp_path / "agent.json", objects.daemon_set("agent", "1", **SYSTEM))
    question = "simulate", written(tmp_path / "many.json", *items, spent_budget("web-39")), "--add", added
    brief = ask(*question).out.splitlines()
    assert len(brief) < 25
    assert "default/web-39" in brief[2]
    assert "  and 25 more; -o wide lists them" in brief
    assert ask(*question, "-o", "wide").out.count("PREEMPTS") == 40


def test_a_displaced_pod_shows_whom_it_preempts():
    question = "simulate", example("replacement-preempts"), "--remove-node", "node-a"
    assert ask(*question, "-o", "json").json()["displaced"][0]["preempted"] == ["shop/queue-0"]
    assert "shop/queue-0 node-b 0 shop/api-1+ stranded breaks the budget shop/queue" in words(ask(*question))
    assert words(ask(*question)).endswith("Preemption breaks the budget shop/queue.")
    assert '<th scope="col">Preempted</th><th scope="col">Node</th>' in ask(*question, "-o", "html").out


def test_a_pod_whose_replacement_would_do_harm_is_not_called_evictable():
    shown = words(ask("explain", "api-1", example("replacement-preempts")))
    assert shown.startswith("NOT SAFE TO EVICT")
    assert "no plan would evict it" in shown
    assert shown.endswith("shop/queue-0 on node-b, for its replacement; that breaks the budget shop/queue")


def test_a_drill_counts_preempted_pods_and_names_their_budgets(tmp_path):
    pods = resident("dns", "1", "a", **SYSTEM), resident("db", "1", "b")
    snapshot = written(
        tmp_path / "drill.json", objects.node("a", "1"), objects.node("b", "1"), *pods, spent_budget("db")
    )
    shown = words(ask("drill", snapshot))
    down = "Goes down ReplicaSet default/db: left with no Ready pod"
    cost = f"Cost 1 pod preempted, 1 stranded {down} Harm preemption breaks the budget default/db Preempted default/db"
    assert cost in shown.partition("if node a is lost")[2]
    assert shown.endswith("takes evictions or preemption. Across them, preemption breaks the budget default/db.")
    assert "<dd>preemption breaks the budget default/db</dd>" in ask("drill", snapshot, "-o", "html").out


def test_a_victim_that_may_not_be_made_again_says_why(tmp_path):
    pod = resident("worker", "2", "a")
    pod["metadata"]["ownerReferences"][0] |= {"apiVersion": "example.com/v1", "kind": "Herd"}
    snapshot = written(tmp_path / "herd.json", objects.node("a", "3"), objects.node("b", "2"), pod, stuck("dns", "3"))
    why = "nothing shows that its Herd makes it again"
    assert ask("simulate", snapshot, "-o", "json").json()["plans"][0]["victims"][0]["strandedBecause"] == why
    assert ask("explain", "worker", snapshot, "-o", "json").json()["strandedBecause"] == why
    for command in ["simulate"], ["explain", "worker"], ["simulate", "-o", "html"]:
        assert f"stranded: {why}" in words(ask(*command, snapshot))
