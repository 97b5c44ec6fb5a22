from dataclasses import replace

import pytest

from rescheduler.core.execution.replies import EvictionResult
from rescheduler.core.execution.surges import ScaleRecord
from rescheduler.core.index.cluster import Cluster
from rescheduler.core.model.nodes import NO_EXECUTE, Taint
from rescheduler.core.model.pods import Mark
from rescheduler.core.model.policy import Policy
from rescheduler.core.rescue.adoption import adopt
from rescheduler.core.rescue.hold import is_ours
from rescheduler.core.rescue.ledger import Eviction, Ledger
from rescheduler.core.rescue.machine import Ending, Phase
from tests.core.build import NOW, node, pod
from tests.core.rescue.rescues import ONE, POD, SURGED, TWO, a_rescue

HOLD = replace(a_rescue().hold, nominate=False)
LEAVING = replace(ONE.pod, deletion_deadline=NOW + 30)
CHARGED = Ledger(evictions=tuple(Eviction(NOW, "r1", POD.key, uid, uid, None, "a", None) for uid in HOLD.victims))
SURGE = replace(CHARGED, scale_records=(ScaleRecord("r1", "web", "/scale", "replicas", 1, 2),))
UID = "0a1b2c3d-0000-4000-8000-0123456789ab"


def adopted(*pods, hold=HOLD, ledger=CHARGED, now=NOW + 15, pending=POD):
    return adopt(hold, Cluster([node("a", 2000), pending, *pods]), Policy(), ledger, now)


def test_it_resumes_with_a_dry_run_of_the_victims_that_are_left():
    rescue = adopted(LEAVING, TWO.pod)
    assert (rescue.phase, rescue.id) == (Phase.DRY_RUNNING, "r1")
    assert ([victim.pod for victim in rescue.remaining], rescue.results) == (
        [TWO.pod],
        {"web-1": EvictionResult.UNKNOWN},
    )


def test_a_soft_hold_stays_soft_and_its_nomination_is_written_again():
    rescue = adopted(LEAVING, TWO.pod, hold=a_rescue(soft=True).hold)
    assert (rescue.phase, rescue.hold.soft) == (Phase.NOMINATING, True)


def test_a_pod_that_took_a_victims_name_is_no_victim():
    assert adopted(LEAVING, replace(TWO.pod, uid="another")).phase is Phase.WAITING


def test_victims_whose_charge_was_given_back_are_planned_for_again():
    rescue = adopted(LEAVING, TWO.pod, ledger=Ledger(evictions=CHARGED.evictions[:1]))
    assert (rescue.phase, rescue.ending) == (Phase.RECONSIDERING, Ending.INTERRUPTED)


def test_it_stands_aside_for_a_preemption_that_began_while_nobody_led():
    nominated = replace(POD, spec=replace(POD.spec, may_preempt=True), nominated_node="b")
    preempted = pod("batch", 2000, "b", deletion_deadline=NOW + 30)
    rescue = adopted(ONE.pod, TWO.pod, node("b", 2000), preempted, pending=nominated)
    assert (rescue.phase, rescue.ending) == (Phase.RELEASING, Ending.STOOD_ASIDE)


def test_a_surge_is_undone_and_evicts_nobody_more():
    before, after = adopted(ONE.pod, TWO.pod, ledger=SURGE), adopted(LEAVING, ledger=SURGE)
    assert (before.phase, before.ending) == (Phase.UNSURGING, Ending.INTERRUPTED)
    assert (after.phase, after.ending) == (Phase.UNSURGING, None)


def test_nobody_is_evicted_who_could_not_leave_before_the_deadline():
    assert adopted(ONE.pod, TWO.pod, now=NOW + 60).phase is Phase.RELEASING
    assert adopted(LEAVING, TWO.pod, now=NOW + 60).phase is Phase.RECONSIDERING


@pytest.mark.parametrize(
    "how",
    [
        {"now": HOLD.deadline},
        {"pending": replace(POD, uid="another")},
        {"pending": replace(POD, namespace="tenant")},
        {"hold": replace(HOLD, taint_key="example.com/earlier")},
        {"hold": replace(HOLD, victims=tuple(map(str, range(11))))},
    ],
)
def test_what_cannot_be_carried_on(how):
    assert adopted(ONE.pod, TWO.pod, **how) is None


@pytest.mark.parametrize(
    ("plan", "seconds"),
    [
        ({"victims": (ONE, replace(TWO, pod=pod("job-1", 1, "a", grace_period=200)))}, 260),
        ({"victims": (SURGED,)}, 390),
        ({"victims": (replace(ONE, pod=replace(ONE.pod, marks=Mark.MACHINE)),)}, 660),
        ({"victims": (), "awaits": (LEAVING,)}, 90),
        ({"victims": (), "awaits": (replace(LEAVING, deletion_deadline=NOW + 86400),)}, 660),
        ({"victims": (), "awaits": (replace(LEAVING, deletion_deadline=NOW - 50),)}, 60),
    ],
)
def test_how_long_a_hold_lasts(plan, seconds):
    assert a_rescue(**plan).hold.deadline == NOW + seconds


def test_a_record_vouches_only_for_a_taint_that_we_could_have_placed():
    def claimed(taint):
        return is_ours(taint, "ours", replace(HOLD, taint_key=taint.key, pod_uid=taint.value))

    assert is_ours(Taint("ours", "anything"), "ours", None)
    assert claimed(Taint("earlier", UID))
    assert not claimed(Taint("dedicated", "gpu"))
    assert not claimed(Taint("ours", UID, NO_EXECUTE))
    assert not is_ours(Taint("earlier", UID), "ours", None)
