import pytest
from hypothesis import given
from hypothesis import strategies as st

from rescheduler.core.model.pods import Role
from rescheduler.sizing.advice import SizingGoal, advise, rank
from rescheduler.sizing.inventory import Amounts, Container, RunningWorkload, Scaling, WorkloadId
from rescheduler.sizing.patches import patch_for
from rescheduler.sizing.quota import advise_on_quota
from rescheduler.sizing.rules import MEBIBYTE, Profile, estimate
from rescheduler.sizing.usage import MISSING, Term, Usage

GOAL = SizingGoal(Term.SHORT)
SETTING_LIMITS = SizingGoal(Term.SHORT, keep_limits=False)
HALF_A_CORE = Usage(cpu=[0.5, 0.5])


def cpu(request=None, limit=None, name="app", role=Role.APP):
    return Container(name, {"cpu": Amounts(request, limit)}, role)


def advised(*containers, usage=HALF_A_CORE, kind="Deployment", name="web", pods=1, goal=GOAL, **more):
    workload = RunningWorkload(WorkloadId("shop", kind, name), containers, ("pod",) * pods, **more)
    return advise(workload, {each.name: usage for each in containers}, goal)


def codes(advice):
    return {each.code for each in advice.containers[0].findings if each.resource == "cpu"}


@pytest.mark.parametrize(
    ("current", "change"),
    [
        ((490, None), None),
        ((550, 550), None),
        ((489, None), (500, None)),
        ((551, None), (500, None)),
        ((540, 2000), (500, 500)),
        ((None, None), (500, None)),
    ],
)
def test_a_setting_near_the_estimate_stays_and_no_cpu_limit_is_added(current, change):
    assert advised(cpu(*current), goal=SETTING_LIMITS).containers[0].changes.get("cpu") == change


@pytest.mark.parametrize(
    ("current", "change"),
    [((2000, 4000), (500, 4000)), ((100, 200), (500, 500)), ((100, None), (500, None)), ((500, 4000), None)],
)
def test_kept_limits_move_only_to_make_way_for_the_request(current, change):
    assert (
        advised(
            cpu(*current),
        )
        .containers[0]
        .changes.get("cpu")
        == change
    )


@given(
    st.integers(0, 4000), st.none() | st.integers(0, 4000), st.floats(0.002, 8), st.sampled_from([GOAL, SETTING_LIMITS])
)
def test_following_the_advice_is_valid_and_leaves_nothing_to_advise(request, above, cores, goal):
    usage = Usage(cpu=[cores] * 2, memory=[cores * 2**30] * 2)
    (resized,) = advised(
        cpu(request, None if above is None else (request + above) or None), usage=usage, goal=goal
    ).resized
    assert all(limit is None or new <= limit for new, limit in resized.amounts.values())
    assert not advised(resized, usage=usage, goal=goal).has_changes


@given(st.integers(1, 4000), st.none() | st.integers(0, 4000), st.lists(st.floats(0.002, 8), min_size=2, max_size=12))
def test_by_default_no_limit_is_added_or_lowered(request, above, levels):
    limit = None if above is None else request + above
    today = Container("app", {"cpu": Amounts(request, limit), "memory": Amounts(request << 20, limit and limit << 20)})
    (resized,) = advised(today, usage=Usage(cpu=levels, memory=[each * 2**30 for each in levels])).resized
    for name, new in resized.amounts.items():
        assert new.limit == (limit and max(today.of(name).limit, new.request))


@pytest.mark.parametrize(
    ("current", "change"),
    [((1000, None), None), ((400, None), None), ((100, None), (400, None)), ((100, 400), (400, 400))],
)
def test_the_request_of_growing_memory_may_rise_but_not_fall(current, change):
    def in_bytes(amounts):
        return amounts and Amounts(*(each and each * MEBIBYTE for each in amounts))

    usage = Usage(memory=[each * MEBIBYTE for each in (100, 200, 300, 400)], spike=[0])
    (advice,) = advised(Container("app", {"memory": in_bytes(current)}), usage=usage).containers
    assert advice.changes.get("memory") == in_bytes(change)
    assert {each.code for each in advice.findings if each.resource == "memory"} - {"limit_unset"} == {"memory_growing"}


@pytest.mark.parametrize(
    ("millicores", "others", "goal", "lost"),
    [
        (2000, (), GOAL, True),
        (100, (), GOAL, False),
        (2000, (), SETTING_LIMITS, False),
        (2000, (cpu(100, name="setup", role=Role.INIT),), GOAL, False),
    ],
)
def test_a_pod_that_would_no_longer_be_guaranteed_is_pointed_out(millicores, others, goal, lost):
    container = Container("app", {"cpu": Amounts(millicores, millicores), "memory": Amounts(2**30, 2**30)})
    findings = advised(container, *others, goal=goal).findings
    assert [each.code for each in findings] == (["loses_guaranteed"] if lost else [])


@pytest.mark.parametrize(("watched", "changed"), [(None, []), ("app", ["proxy"]), ("exporter", [])])
def test_an_autoscaler_that_watches_one_container_leaves_the_others_free(watched, changed):
    advice = advised(cpu(2000), cpu(2000, name="proxy"), scalings=(Scaling("web", "cpu", watched),))
    assert [each.container.name for each in advice.containers if each.changes] == changed


def test_a_limit_that_would_throttle_is_pointed_out():
    usage = Usage(cpu=[1] * 7 + [3] * 3)
    assert "limit_below_peak" in codes(
        advised(cpu(4000, 4000), usage=usage, goal=SizingGoal(Term.SHORT, Profile.COST, keep_limits=False))
    )
    assert "limit_below_peak" not in codes(advised(cpu(4000, 4000), usage=usage, goal=SETTING_LIMITS))


@pytest.mark.parametrize(("killed_at", "change"), [(0, None), (500, (600 * MEBIBYTE,) * 2)])
def test_memory_is_lowered_after_a_kill_only_if_the_limit_of_that_time_is_known(killed_at, change):
    container = Container("app", {"memory": Amounts(2**30, 2**30)})
    usage = Usage(memory=[300 * MEBIBYTE] * 2, killed_at=[killed_at * MEBIBYTE])
    assert advised(container, usage=usage, goal=SETTING_LIMITS).containers[0].changes.get("memory") == change


def test_the_time_between_a_cron_jobs_runs_is_no_gap():
    usage = Usage(cpu=[0.5, *[MISSING] * 10, 0.5])
    assert "gaps" in codes(advised(cpu(), usage=usage))
    assert "gaps" not in codes(advised(cpu(), usage=usage, kind="CronJob"))


def test_no_room_is_freed_below_what_an_init_container_asks_for():
    assert advised(cpu(2000), cpu(1500, name="setup", role=Role.INIT), pods=3).frees["cpu"] == 1500


def test_changes_are_ranked_by_room_on_one_scale_for_cpu_and_memory():
    fat = Container("app", {"memory": Amounts(13 * 2**30)})
    workloads = [
        advised(cpu(500), name="right"),
        advised(cpu(100), name="grows"),
        advised(cpu(2500), name="two-cores"),
        advised(fat, usage=Usage(memory=[2**30] * 2, spike=[0]), name="twelve-gibibytes"),
        advised(cpu(1500), name="four-pods", pods=4),
    ]
    order = [each.workload.id.name for each in sorted(workloads, key=rank)]
    assert order == ["four-pods", "twelve-gibibytes", "two-cores", "grows", "right"]


def test_a_patch_has_exact_quantities():
    patch = patch_for(advised(cpu(), usage=Usage(memory=[12_345 * MEBIBYTE] * 2, spike=[0]), goal=SETTING_LIMITS))
    resources = {"requests": {"memory": "12345Mi"}, "limits": {"memory": "12345Mi"}}
    assert patch == {"spec": {"template": {"spec": {"containers": [{"name": "app", "resources": resources}]}}}}


@pytest.mark.parametrize("identity", [{"kind": "Job"}, {"kind": "Rollout"}, {"name": "--all"}, {"name": "web\n"}])
def test_no_patch_for_what_kubectl_would_refuse_or_misread(identity):
    advice = advised(cpu(2000), **identity)
    assert advice.has_changes
    assert patch_for(advice) is None


def quota(total_cores, *workloads, limit=None, goal=SETTING_LIMITS):
    usage = Usage(cpu=total_cores)
    estimates = {name: {Term.SHORT: estimate(name, usage, Term.SHORT)} for name in ("cpu", "memory")}
    return advise_on_quota("shop", {"cpu": Amounts(None, limit)}, estimates, workloads, goal).recommended["cpu"]


def test_a_quota_follows_use_but_leaves_room_for_every_pod_and_a_rollout():
    web = advised(cpu(2000, 2000), pods=2, max_replicas=8, goal=SETTING_LIMITS)
    assert quota([9, 9], web) == (9000, 9000)
    assert quota([1, 1], web) == (5000, 5000)


@pytest.mark.parametrize(("today", "new"), [(None, None), (50_000, 50_000), (1000, 6000)])
def test_by_default_a_quota_on_limits_is_only_ever_raised(today, new):
    assert quota([1, 1], advised(cpu(2000, 2000), pods=2), limit=today, goal=GOAL) == (1500, new)


def test_no_quota_on_limits_while_a_container_has_none_and_none_at_all_without_data():
    assert quota([9, 9], advised(cpu(2000))) == (9000, None)
    assert quota([], advised(cpu(2000))) == (None, None)
