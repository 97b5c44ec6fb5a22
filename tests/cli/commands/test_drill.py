from simulations import objects
from tests.cli.asking import ask, example, resident, written


def test_the_example_has_one_weak_workload_and_fails_the_gate():
    answer = ask("drill", example("two-zones"), "-o", "json")
    scenarios = answer.json()["scenarios"]
    assert (answer.code, answer.err, len(scenarios)) == (1, "", 10)
    assert [plan["blocker"] for plan in scenarios[1].pop("plans")] == ["budget"]
    assert scenarios[1] == {
        "kind": "node",
        "subject": "east-1",
        "verdict": "blocked",
        "atRisk": ["Deployment kube-system/ingress"],
        "placed": 0,
        "remedy": None,
        "remedyHarms": [],
    }


def test_evictions_alone_do_not_fail_the_gate(tmp_path):
    relaxed = tmp_path / "relaxed.yaml"
    text = example("two-zones").read_text().replace("disruptionsAllowed: 0", "disruptionsAllowed: 1")
    relaxed.write_text(text.replace("labels: {app: db}", 'labels: {app: db, rescheduler.io/evict: "true"}'))
    answer = ask("drill", relaxed)
    assert answer.code == 0
    assert "Every critical pod gets a place in all 10 scenarios" in answer.out


def test_many_weak_spots_stay_readable(tmp_path):
    items = []
    for n in range(20):
        addon = resident(f"addon-{n}", "1", f"n{n}", namespace="kube-system", annotations=objects.CRITICAL)
        items += objects.node(f"n{n}", "1"), addon
    snapshot = written(tmp_path / "tight.json", *items)
    assert "and 45 more, none of them worse" in ask("drill", snapshot).out
    assert ask("drill", snapshot, "-o", "wide").out.count("BLOCKED  if") == 60


def test_a_namespace_is_judged_alone_and_a_misspelt_one_does_not_pass_the_gate(tmp_path):
    snapshot = written(
        tmp_path / "two.json",
        objects.node("large", "8"),
        objects.node("small", "4"),
        resident("dns", "5", "large", namespace="kube-system", annotations=objects.CRITICAL),
        resident("proxy", "1", "large", namespace="edge", annotations=objects.CRITICAL),
    )

    def code(*flags):
        return ask("drill", snapshot, "--critical-namespaces=edge", *flags).code

    assert [code(), code("-n", "kube-system"), code("-n", "edge"), code("-n", "egde")] == [1, 1, 0, 2]
