"""`make-room` on snapshots, and where it is offered."""

import pytest

from simulations import objects as o
from tests.cli.asking import STUCK, ask, resident, spent_budget, written


def pending(name, cpu, owner="model", **more):
    pod = resident(name, cpu, None, **more) | {"status": STUCK}
    del pod["spec"]["nodeName"]
    pod["metadata"]["ownerReferences"][0]["name"] = owner
    return pod


@pytest.fixture
def scattered(tmp_path):
    """Two nodes have 2 of their 3 CPU free."""

    def file(*more, **residents):
        nodes, pods = [o.node("a", "3"), o.node("b", "3")], [("web", "a"), ("api", "b")]
        return written(tmp_path / "c.json", *nodes, *(resident(n, "1", on, **residents) for n, on in pods), *more)

    return file


def test_of_a_workload_it_places_the_pods_that_it_can_and_says_why_not_the_next(scattered):
    file = scattered(pending("model-1", "3"), pending("model-2", "3"))

    table, data = (ask("make-room", "rs/model", "-f", file, *more) for more in ((), ("-o", "json")))

    assert (table.code, data.code) == (1, 1)
    assert "1 of 2 pending pods would be placed: 1 pod to move, none stranded." in table.out
    document = data.json()
    assert (document["placed"], document["whyNot"]["pod"]) == (["default/model-1"], "default/model-2")
    assert [(each["pod"], each["for"], each["landsOn"]) for each in document["plans"][0]["victims"]] == [
        ("default/web", "default/model-1", "b")
    ]
    assert "default/web" in ask("make-room", "rs/model", "-f", file, "-o", "html").out


def test_it_strands_nobody_unless_it_is_allowed_to(tmp_path):
    file = written(tmp_path / "c.json", o.node("a", "3"), resident("web", "1", "a"), pending("model-1", "3"))

    refused = ask("make-room", "model-1", "-f", file)

    assert (refused.code, "--max-stranded=1" in refused.out) == (1, True)
    assert "1 stranded" in ask("make-room", "model-1", "-f", file, "--max-stranded=1").out
    assert "make-room" not in ask("explain", "model-1", file).out + ask("status", file).out


@pytest.mark.parametrize(
    ("residents", "flag"),
    [
        ({"volumes": [{"name": "cache", "emptyDir": {}}]}, "--delete-emptydir-data"),
        ({"annotations": {"cluster-autoscaler.kubernetes.io/safe-to-evict": "false"}}, "--override=opted_out"),
    ],
)
def test_it_names_the_flag_that_would_let_a_pod_go(scattered, residents, flag):
    file = scattered(pending("model-1", "3"), **residents)

    refused = ask("make-room", "model-1", "-f", file)

    assert (refused.code, flag in refused.out) == (1, True)
    assert ask("make-room", "model-1", "-f", file, flag).code == 0


def test_it_names_the_budget_that_alone_forbids_a_chain(tmp_path):
    nodes, api = [o.node("a", "4"), o.node("b", "2"), o.node("c", "1")], resident("api", "1", "b")
    api["metadata"]["labels"] = {"app": "api"}
    items = *nodes, resident("web", "2", "a"), api, pending("model-1", "4")

    refused = ask("make-room", "model-1", "-f", written(tmp_path / "c.json", *items, spent_budget("api")))

    assert (refused.code, "Let the budget default/api allow 1 more disruption" in refused.out) == (1, True)
    assert ask("make-room", "model-1", "-f", written(tmp_path / "c.json", *items)).code == 0


def test_a_pod_that_has_a_node_needs_nothing(scattered):
    answer = ask("make-room", "web", "-f", scattered())
    assert (answer.code, answer.out.strip()) == (0, "default/web has a node already: a.")


def test_the_commands_that_explain_and_status_offer_first_work_as_they_stand(scattered):
    file = scattered(pending("model-1", "3"))

    by_explain = ask("explain", "model-1", file, "-o", "json").json()["remedies"][0]["changes"][0]["command"]
    by_status = ask("status", file, "-o", "json").json()["problems"][0]["next"]["command"]

    for command in by_explain, by_status:
        assert command.startswith("rescheduler make-room ")
        assert ask(*command.split()[1:], "-f", file).code == 0


@pytest.mark.parametrize(
    ("words", "error"),
    [
        (["model-2"], "there is no pod model-2; did you mean default/model-1"),
        (["deploy/model"], "there is no deploy/model"),
        (["batch-1"], "it belongs to the scheduler volcano"),
        ([], "name the pod or the workload"),
        (["model-1", "--undo"], "--undo cannot be a forecast"),
        (["model-1", "--override=budget"], "nothing overrides a budget"),
    ],
)
def test_bad_input_gets_one_line(scattered, words, error):
    file = scattered(pending("model-1", "3"), pending("batch-1", "3", "batch", schedulerName="volcano"))

    answer = ask("make-room", *words, "-f", file)

    assert (answer.code, answer.out) == (2, "")
    assert [error in line for line in answer.err.splitlines() if line.startswith("error")] == [True]


def test_it_moves_no_pod_of_the_workload_that_needs_the_room(tmp_path):
    old = resident("model-0", "2", "a")
    old["metadata"]["ownerReferences"][0]["name"] = "model"
    file = written(tmp_path / "c.json", o.node("a", "3"), o.node("b", "2"), old, pending("model-1", "3"))

    refused = ask("make-room", "model-1", "-f", file, "--max-stranded=1")

    assert (refused.code, "the workload that needs the room" in " ".join(refused.out.split())) == (1, True)


def test_max_stranded_is_for_all_the_plans_together(tmp_path):
    nodes, pods = [o.node(name, "3") for name in "ab"], [resident(f"web-{name}", "3", name) for name in "ab"]
    file = written(tmp_path / "c.json", *nodes, *pods, pending("model-1", "3"), pending("model-2", "3"))

    said = ask("make-room", "rs/model", "-f", file, "--max-stranded=1").out

    assert "1 of 2 pending pods would be placed" in said
    assert ("BLOCKED  default/model-2" in said, "--max-stranded=2." in said) == (True, True)
    assert ask("make-room", "rs/model", "-f", file, "--max-stranded=2").code == 0


def test_a_pod_that_is_preempted_for_a_replacement_counts_as_stranded_and_as_going_down(tmp_path):
    nodes = [o.node(name, "3", labels={"pool": "gpu" if name in "ab" else "cpu"}) for name in "abcd"]
    webs = [resident(f"web-{name}", "3", name, priority=10) for name in "ab"]
    batches = [resident(f"batch-{name}", "3", name) for name in "cd"]
    models = [pending(f"model-{n}", "3", priority=10, nodeSelector={"pool": "gpu"}) for n in "12"]
    words = (
        "make-room",
        "rs/model",
        "--max-stranded=1",
        "-f",
        written(tmp_path / "c.json", *nodes, *webs, *batches, *models),
    )

    assert "1 of 2 pending pods would be placed: 1 pod to move, 1 stranded." in ask(*words).out
    assert ask(*words, "-o", "json").json()["goesDown"] == ["ReplicaSet default/batch-c", "ReplicaSet default/web-a"]
