import pytest

from simulations import objects
from tests.cli.asking import ask, example, resident, written

BLOCKED = example("budget-blocks")


@pytest.mark.parametrize(
    "words",
    [["kube-system/coredns-2"], ["coredns-2"], ["coredns-2", "-n", "kube-system"], ["pod/coredns-2", "-nkube-system"]],
)
def test_a_pod_is_named_as_with_kubectl(words):
    answer = ask("explain", *words, BLOCKED, "-o", "json")
    assert (answer.code, answer.json()["pod"]) == (1, "kube-system/coredns-2")


@pytest.mark.parametrize(
    ("words", "advice"),
    [
        (["coredns"], "there is no pod coredns; did you mean kube-system/coredns-2?"),
        (["shop/coredns-2"], "did you mean kube-system/coredns-2?"),
        (["chekout-1", "-n", "shop"], "did you mean shop/checkout-1?"),
        (["zzzzzz"], "kubectl get pods -A"),
        ([""], "kubectl get pods -A"),
        (["shop/web-1", "-n", "ml"], "give the namespace only once"),
        ([BLOCKED], "name the pod first"),
    ],
)
def test_a_wrong_name_gets_advice(words, advice):
    answer = ask("explain", *words, BLOCKED)
    assert (answer.code, answer.out, answer.err.count("\n")) == (2, "", 1)
    assert advice in answer.err


def test_a_name_in_two_namespaces_is_not_guessed(tmp_path):
    twins = (resident("web", "1", "a", namespace=name) for name in ("prod", "test"))
    answer = ask("explain", "web", written(tmp_path / "twins.json", objects.node("a"), *twins))
    assert answer.code == 2
    assert "in each of prod, test; choose one with -n" in answer.err


def test_the_document_of_a_pending_pod():
    document = ask("explain", "coredns-2", BLOCKED, "-o", "json").json()
    assert (document["state"], document["critical"], document["plan"]["blocker"]) == ("pending", True, "budget")
    assert document["nodeGroups"][0] == {
        "causes": ["not enough CPU"],
        "nodes": ["node-b", "node-a"],
        "nearest": "short of 500m CPU",
    }
    miss = document["nearestMisses"][0]
    assert (miss["node"], miss["details"], miss["evictable"]) == ("node-a", ["short of 850m CPU"], ["shop/web-1"])
    assert [(each["pod"], each["rule"], each["budget"]) for each in miss["kept"]] == [
        ("shop/db-0", "budget", "shop/db"),
        ("shop/checkout-1", "budget", "shop/checkout"),
    ]
    kinds = [remedy["changes"][0]["kind"] for remedy in document["remedies"]]
    assert kinds == ["surge", "lower_request", "add_node", "tolerate", "relax_budget", "unprotect"]
    harms = [[harm["kind"] for harm in remedy["harms"]][:1] for remedy in document["remedies"]]
    assert harms == [[], [], [], ["reserved_node"], ["goes_down"], ["lost_work"]]


def test_the_document_of_a_running_pod():
    assert ask("explain", "web-1", example("full-cluster"), "-o", "json").json() == {
        "version": 1,
        "pod": "shop/web-1",
        "state": "bound",
        "node": "node-a",
        "evictable": True,
        "needsSurge": False,
        "goesDown": [],
        "stranded": [],
        "protection": None,
        "landsOn": "node-b",
        "strandedBecause": None,
        "preempted": [],
        "preemptions": [],
        "victimOf": "kube-system/coredns-2",
        "preemptedFor": None,
    }


@pytest.mark.parametrize(("request_", "down"), [("1500m", []), ("1501m", ["ReplicaSet shop/web"])])
def test_the_advised_request_is_the_largest_that_does_no_harm(tmp_path, request_, down):
    assert "from 2 to 1500m" in ask("explain", "coredns-2", BLOCKED).out
    edited = tmp_path / "edited.yaml"
    edited.write_text(BLOCKED.read_text().replace("cpu: 2,", f"cpu: {request_},"))
    answer = ask("simulate", edited, "-o", "json")
    assert (answer.code, answer.json()["goesDown"]) == (0, down)


@pytest.mark.parametrize("name", ["ingress-1", "ingress-1+", "kube-system/ingress-1+"])
def test_a_displaced_pod_answers_to_either_name(name):
    answer = ask("explain", name, example("two-zones"), "--remove-node", "east-1", "-o", "json")
    assert (answer.code, answer.json()["pod"]) == (1, "kube-system/ingress-1+")


def test_an_added_pod_can_be_explained():
    added = "--add", example("manifests/log-agent")
    answer = ask("explain", "log-agent-east-2", example("two-zones"), *added)
    assert answer.code == 0
    assert "shop/web-2" in answer.out
