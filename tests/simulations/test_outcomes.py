"""A quick slice of `python -m simulations.outcomes`, and proof that each of its checks can fail."""

import json
import subprocess
import sys

import pytest

from simulations import objects as o
from simulations.control_plane import starts
from simulations.outcomes.batch import run_batch
from simulations.outcomes.chains import beyond_the_chain, chained_victims
from simulations.outcomes.judgement import NEVER_ALLOWED, Count, Kind, Miss, Tally
from simulations.outcomes.scattered import FIRST_SCATTERED, scattered
from simulations.outcomes.scenario import Scenario, scenario
from simulations.outcomes.set_up import CONTROLLERS, set_up
from simulations.outcomes.settling import settle
from simulations.outcomes.state import read_states
from simulations.outcomes.uptime import Uptime
from simulations.outcomes.workloads import Workload
from simulations.readiness import Readiness
from simulations.safety import key_of
from simulations.unkind import USUAL_SECONDS
from tests.e2e.rescue_scene import LINGERS, let_go

on_a_control_plane = pytest.mark.plane(extra_controllers=CONTROLLERS)


@on_a_control_plane
def test_outcomes_are_as_planned(plane, tmp_path):
    scenarios = [*map(scenario, range(8)), *(scattered(FIRST_SCATTERED + each) for each in (1, 11, 19))]
    tally, outcomes = Tally(), run_batch(plane, scenarios, USUAL_SECONDS)
    for outcome in outcomes:
        misses = tally.add(plane, outcome.after, outcome.uptime)
        # Replacements of two rescues may take each other's place, and a handful of landings gives no rate for that.
        evictions = (each for each in outcome.after.records if each["record"] == "evicting")
        rescues = {each.get("chainOf", each["rescue"]) for each in evictions}
        barred = NEVER_ALLOWED if len(rescues) > 1 else (*NEVER_ALLOWED, Kind.NOT_RUNNING)
        assert [miss for miss in misses if miss.kind in barred] == []

    assert tally.counts[Count.SAID_TO_LAND] >= 5
    assert tally.counts[Count.PREEMPTED] >= 1
    assert tally.counts[Count.CHAINED_LANDED] >= 1
    assert tally.counts[Count.PLACED] + tally.counts[Count.BLOCKED] == tally.counts[Count.CRITICAL]
    assert any(outcome.uptime.outages() for outcome in outcomes)

    # What is kept of a miss is enough to make its plan again.
    evicting = next(each for each in outcomes if any(r["record"] == "evicting" for r in each.after.records))
    kept, trusted = evicting.keep(tmp_path), evicting.after.scenario.trusted_namespace
    flags = [f"--filename={kept}/before.json", f"--add={kept}/arrivals.json", f"--critical-namespaces={trusted}"]
    command = [sys.executable, "-m", "rescheduler", "simulate", *flags, "--output=json"]
    plans = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=False).stdout)["plans"]
    assert "evict" in [plan["outcome"] for plan in plans]


def test_a_seed_always_gives_the_same_cluster():
    assert scenario(1) == scenario(1) != scenario(2)


def test_a_link_may_evict_only_the_makers_that_its_chain_named():
    mid = {"pod": "shop/mid", "uid": "mid", "node": "a", "landsOn": "b"}
    plain = {"pod": "shop/plain", "uid": "plain", "node": "a", "landsOn": "c"}
    maker, other = ({"pod": f"shop/{uid}", "uid": uid, "node": "b", "for": "shop/mid"} for uid in ("maker", "other"))
    records = [
        {"record": "planned", "rescue": "head", "victims": [mid, plain, maker]},
        {"record": "evicting", "rescue": "head", "victims": [mid, plain]},
        {"record": "planned", "rescue": "link", "chainOf": "head", "victims": [maker, other]},
        {"record": "evicting", "rescue": "link", "chainOf": "head", "victims": [maker, other]},
    ]
    assert list(beyond_the_chain(records)) == ["shop/other was evicted by a link, beyond its chain"]
    assert chained_victims(records) == {"mid": "head"}
    assert chained_victims(records[:1]) == {}


def test_a_job_is_protected_unless_it_opts_in():
    jobs = [each for seed in range(50) for each in scenario(seed).residents if each.kind == "Job"]
    assert {(each.has_opted_in, bool(each.protected)) for each in jobs} == {(True, False), (True, True), (False, True)}


@pytest.mark.parametrize(
    ("kind", "times", "passes"),
    [
        (Kind.NOT_RUNNING, 2, True),
        (Kind.NOT_RUNNING, 3, False),
        (Kind.NOT_FORECAST, 1, True),
        (Kind.BROKEN_BUDGET, 1, False),
        (Kind.HARMED, 1, False),
        (Kind.UNTOLD_OUTAGE, 1, False),
        (Kind.STATE_STRANDED, 1, False),
        (Kind.OUT_OF_TURN, 1, False),
        (Kind.UNPLANNED, 1, False),
        (Kind.UNRECORDED, 1, False),
        (Kind.UNSETTLED, 1, False),
    ],
)
def test_which_misses_fail_a_run_of_200_landings(kind, times, passes):
    tally = Tally(misses=[Miss(0, kind, "")] * times)
    tally.counts[Count.SAID_TO_LAND] = 200
    assert tally.passes == passes


class CarelessRescue:
    """Evicts whom it is told to, and logs whatever forecast it is given. Each workload can run on one node only."""

    def __init__(self, plane):
        self.plane, self.scenario, self.records = plane, Scenario(0), []

    def add(self, build, name, node, team="shop", replicas=1, **more):
        known = "protected", "first_is_unready", "min_ready", "has_opted_in"
        node, facts = f"c0-{node}", {key: more.pop(key) for key in known if key in more}
        if node not in [each["metadata"]["name"] for each in self.scenario.nodes]:
            self.scenario.nodes.append(o.node(node, str(replicas)))
        manifest = build(name, "1", replicas=replicas, namespace=f"c0-{team}", nodeSelector={o.HOST: node}, **more)
        self.scenario.residents.append(Workload(manifest, [1000] * replicas, [node] * replicas, **facts))

    def forecast(self, app, lands, pod=None):
        pod = pod or self.plane.pods(app)[-1]
        fate = {"landsOn": pod["spec"]["nodeName"]} if lands else {"stranded": True}
        return {"pod": key_of(pod), "uid": pod["metadata"]["uid"], **fate}

    def log(self, record, rescue, victims=(), preempted=(), **more):
        fields = {"record": record, "rescue": rescue, "victims": victims, "preempted": preempted, **more}
        self.records.append({"pod": "c0-system/critical", **fields})

    def evict(self, app, *, lands=True, preempts=(), logged=True, goes_down=True, pod=None):
        victim = self.forecast(app, lands, pod)
        if logged:
            down = map(self.scenario.workload_of, (app, *preempts) if goes_down else ())
            names = [f"{each.kind} {each.namespace}/{each.name}" for each in down]
            self.log("planned", app, [victim], [self.forecast(each, lands=False) for each in preempts], goesDown=names)
            self.log("evicting", app, [victim])
        namespace, name = victim["pod"].split("/")
        self.plane.request("POST", self.plane.path("Pod", namespace, name, "eviction"), {"metadata": {"name": name}})


@on_a_control_plane
def test_each_fault_of_a_careless_rescue_is_found(plane):
    rescue = CarelessRescue(plane)
    # These nodes are overfull, so a replacement must preempt its neighbour or stay Pending.
    rescue.add(o.deployment, "bully", "a", priorityClassName="high")
    rescue.add(o.deployment, "budgeted", "a", team="data")
    rescue.add(o.deployment, "foreseen", "b", priorityClassName="high")
    rescue.add(o.deployment, "expendable", "b")
    rescue.add(o.deployment, "crowded", "c")
    rescue.add(o.deployment, "bystander", "c")
    rescue.add(o.deployment, "optedout", "d", protected="it has opted out")
    rescue.add(o.job, "lasttry", "e", spec={"backoffLimit": 0})
    rescue.add(o.stateful_set, "ordered", "f", replicas=2, first_is_unready=True)
    rescue.add(o.deployment, "overquota", "g", team="batch")
    rescue.add(o.deployment, "lucky", "h")
    rescue.add(o.deployment, "unlogged", "i")
    # What the scheduler preempts for a critical pod is not the rescue's doing.
    rescue.add(o.deployment, "unlucky", "j", protected="it has opted out")
    # Nor is a replacement that has its place and fails to start, or the next ordinal's wait for it.
    rescue.add(o.stateful_set, "failing", "k", replicas=2, annotations=LINGERS)
    rescue.add(o.stateful_set, "willing", "l", team="batch", has_opted_in=True)
    rescue.add(o.deployment, "untold", "m")
    rescue.add(o.deployment, "hasty", "n", replicas=2, min_ready=300)
    pod = {"namespace": "c0-system", "nodeSelector": {o.HOST: "c0-j"}, "priorityClassName": "high"}
    critical = Workload(o.deployment("critical", "1", **pod), [1000], critical=True)
    everything = o.budget("everything", namespace="c0-data", minAvailable=1)
    everything["spec"]["selector"] = {}
    rescue.scenario.limits += [everything, o.quota("c0-batch", {"pods": "0"})]
    rescue.scenario.arrivals.append(critical)
    set_up(plane, [rescue.scenario])

    [early] = read_states(plane, [rescue.scenario], ["Pod"], [])
    assert Tally().add(plane, early, Uptime(early, {})) == [
        Miss(0, Kind.UNSETTLED, "Deployment critical has yet to make a pod")
    ]

    plane.create(critical.manifest)
    with Readiness(plane) as readiness:
        rescue.log("preempted", "foreseen", preempted=[rescue.forecast("expendable", lands=False)])
        rescue.evict("foreseen", preempts=["expendable", "bystander"])
        for app in ("bully", "crowded", "optedout", "ordered", "overquota"):
            rescue.evict(app)
        plane.start_pods(starts.NO_IMAGE, app="failing")
        rescue.evict("failing")
        rescue.evict("failing")
        let_go(plane)
        rescue.evict("lasttry", lands=False)
        rescue.evict("lucky", lands=False)
        rescue.evict("unlogged", logged=False)
        rescue.evict("willing", lands=False)
        rescue.evict("untold", goes_down=False)
        first, second = plane.pods("hasty")
        rescue.evict("hasty", goes_down=False, pod=first)
        plane.start_scheduler()
        plane.wait_running("hasty", 2)
        rescue.evict("hasty", goes_down=False, pod=second)
        [state] = settle(plane, [rescue.scenario], lambda: rescue.records)
        uptime = Uptime(state, readiness.records())
    tally = Tally()
    misses = sorted(tally.add(plane, state, uptime))

    expected = sorted([
        (Kind.BROKEN_BUDGET, "c0-data/budgeted", "the budget c0-data/everything was broken"),
        (Kind.UNRECORDED, "c0-data/budgeted", "preempted for bully"),
        (Kind.NOT_FORECAST, "c0-data/budgeted", "preempted for bully"),
        (Kind.NOT_PREEMPTED, "c0-shop/bystander", "was to make way"),
        (Kind.HARMED, "c0-shop/optedout", "although it has opted out"),
        (Kind.HARMED, "c0-shop/lasttry", "its Job failed"),
        (Kind.UNTOLD_OUTAGE, "c0-data/budgeted", "preempted for bully"),
        (Kind.UNTOLD_OUTAGE, "c0-shop/unlogged", "not foretold"),
        (Kind.UNTOLD_OUTAGE, "c0-shop/untold", "not foretold"),
        (Kind.STATE_STRANDED, "c0-shop/ordered-1", "has no node"),
        (Kind.OUT_OF_TURN, "c0-shop/failing-", "left 2 pods"),
        (Kind.OUT_OF_TURN, "c0-shop/ordered-1", "left 2 pods"),
        (Kind.HASTY, "c0-shop/hasty", "no other pod was Available"),
        (Kind.NOT_RUNNING, "c0-shop/crowded", "is Pending"),
        (Kind.NOT_RUNNING, "c0-shop/ordered-1", "waits for a lower ordinal"),
        (Kind.NOT_RUNNING, "c0-batch/overquota", "its quota refuses"),
        (Kind.RUNS_ANYWAY, "c0-shop/lucky", ""),
        (Kind.UNPLANNED, "c0-shop/unlogged", "beyond any plan"),
    ])  # fmt: skip
    assert [miss.kind for miss in misses] == [kind for kind, _, _ in expected], misses
    for miss, (_, pod, cause) in zip(misses, expected, strict=True):
        assert miss.cause.startswith(pod)
        assert cause in miss.cause
    counted = (Count.PLACED, Count.SAID_TO_LAND, Count.PREEMPTED, Count.FORECAST, Count.BY_SCHEDULER_ALONE)
    assert [tally.counts[each] for each in counted] == [1, 11, 2, 1, 1]
    assert not tally.passes
