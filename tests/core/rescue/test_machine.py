"""The state machine: every phase against every observation and every reply."""

from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rescheduler.core.execution.move import Action
from rescheduler.core.execution.replies import EvictionResult, Reply, ReplyStatus
from rescheduler.core.rescue.machine import (
    MOST_ATTEMPTS,
    NOMINATION_LAG,
    STOP_GRACE,
    Ending,
    Observation,
    Phase,
    begin,
    is_about_to_evict,
    on_reply,
    step,
)
from tests.core.build import NOW, times_the_profile
from tests.core.rescue.rescues import ONE, POD, SURGED, TWO, a_rescue

TOLERATING, HOLDING, NOMINATING, SURGING, DRY_RUNNING, RECORDING, EVICTING, UNSURGING, WAITING = list(Phase)[:9]
RECONSIDERING, RELEASING, DONE = list(Phase)[9:]
CALM = Observation(POD)
OK, EVICTED = Reply(ReplyStatus.DONE), Reply(ReplyStatus.DONE, result=EvictionResult.EVICTED)
NO, SILENCE = (
    Reply(ReplyStatus.REFUSED, "no", EvictionResult.REFUSED),
    Reply(ReplyStatus.RETRY, "no reply", EvictionResult.UNKNOWN),
)
STILL_THERE = Reply(ReplyStatus.DONE, result=EvictionResult.REFUSED)
PREEMPTOR = replace(POD, spec=replace(POD.spec, may_preempt=True))
NOMINATED = Observation(replace(POD, nominated_node="a"))
FORBIDDEN = Reply(ReplyStatus.REFUSED, "denied", forbidden=True)
BOUND = Observation(replace(POD, node="a"))
GOING_ON = [TOLERATING, HOLDING, NOMINATING, SURGING, DRY_RUNNING, RECORDING, EVICTING, UNSURGING, WAITING]
BEFORE_EVICTING = GOING_ON[:7]  # a rescue that `reach`es EVICTING has yet to send one


def answer(rescue, reply=None, now=NOW):
    rescue, phase = step(rescue, CALM, now)
    assert phase is not None
    return after_reading(on_reply(rescue, reply or (EVICTED if phase is EVICTING else OK), now), now)


def after_reading(rescue, now=NOW, found=STILL_THERE):
    """An eviction that got no answer is followed by a read."""
    if not (rescue.phase is EVICTING and rescue.execution.must_read):
        return rescue
    return on_reply(step(rescue, CALM, now)[0], found, now)


def reach(phase, rescue=None):
    """With every phase in use, unless another rescue is given."""
    rescue = rescue or a_rescue(victims=(SURGED, TWO), needs_nomination=True)
    while rescue.phase is not phase:
        rescue = answer(rescue)
    return rescue


def half_way():
    return answer(reach(EVICTING, a_rescue()))


def play_out(rescue, seen=CALM, now=NOW):
    """The actions that follow if each succeeds, and the state they end in."""
    actions = []
    while True:
        rescue, phase = step(rescue, seen, now)
        if phase is None:
            return actions, rescue
        actions.append(phase)
        rescue = on_reply(rescue, {EVICTING: EVICTED, RECONSIDERING: NO}.get(phase, OK), now)


def clean_up_from(phase):
    surged, held = SURGING.value < phase.value <= UNSURGING.value, phase.value > HOLDING.value
    return [UNSURGING] * surged + [RELEASING] * held


@pytest.mark.parametrize(
    ("rescue", "actions"),
    [
        (a_rescue(soft=True), [HOLDING, NOMINATING, DRY_RUNNING, RECORDING, EVICTING, EVICTING]),
        (a_rescue(victims=(), pending=PREEMPTOR), [TOLERATING, HOLDING]),
        (a_rescue(victims=(SURGED,)), GOING_ON[:-1]),
    ],
)
def test_the_steps_come_in_order_and_the_hold_lifts_once_the_pod_is_bound(rescue, actions):
    taken, waiting = play_out(rescue)
    assert (taken, waiting.phase) == (actions, WAITING)
    taken, done = play_out(waiting, BOUND)
    assert (taken, done.phase, done.ending) == ([RELEASING], DONE, Ending.PLACED)


EVENTS = {
    # name: what is seen, the ending, and the phases in which it ends the rescue
    "bound": (BOUND, Ending.PLACED, GOING_ON),
    "bound elsewhere": (Observation(replace(POD, node="b")), Ending.PLACED_ELSEWHERE, GOING_ON),
    "deleted": (Observation(None), Ending.POD_GONE, GOING_ON),
    "terminating": (Observation(replace(POD, deletion_deadline=NOW)), Ending.POD_GONE, GOING_ON),
    "preempting elsewhere": (Observation(replace(PREEMPTOR, nominated_node="b")), Ending.STOOD_ASIDE, GOING_ON),
    "preempting here": (Observation(replace(PREEMPTOR, nominated_node="a")), Ending.STOOD_ASIDE, BEFORE_EVICTING),
    "a more important pod": (Observation(POD, called_off="it must make way"), Ending.INTERRUPTED, GOING_ON),
    "hold lost": (Observation(POD, holds_intact=False), Ending.INTERRUPTED, GOING_ON[2:]),
    "paused": (Observation(POD, paused=True), Ending.INTERRUPTED, BEFORE_EVICTING),
    "stale": (Observation(POD, current=False), Ending.INTERRUPTED, BEFORE_EVICTING),
    "stopping": (Observation(POD, stopping_since=NOW), Ending.INTERRUPTED, BEFORE_EVICTING),
    "stopped": (Observation(POD, stopping_since=NOW - STOP_GRACE), Ending.INTERRUPTED, GOING_ON),
    "no longer whole": (Observation(POD, obstacle="the node is not Ready"), Ending.INVALIDATED, GOING_ON),
}


@pytest.mark.parametrize("event", EVENTS)
@pytest.mark.parametrize("phase", GOING_ON, ids=lambda phase: phase.name)
def test_every_observation_in_every_phase(phase, event):
    seen, ending, phases = EVENTS[event]
    if phase in phases:
        actions, rescue = play_out(reach(phase), seen)
        assert (actions, rescue.phase, rescue.ending) == (clean_up_from(phase), DONE, ending)
    else:
        (rescue, action), (calm, usual) = step(reach(phase), seen, NOW), step(reach(phase), CALM, NOW)
        assert (rescue.phase, rescue.ending, action) == (calm.phase, None, usual)


@pytest.mark.parametrize("event", EVENTS)
@pytest.mark.parametrize("phase", GOING_ON[:-1], ids=lambda phase: phase.name)
def test_an_action_that_is_out_is_waited_for_unless_it_is_a_surge_or_time_is_up(phase, event):
    seen, _, phases = EVENTS[event]
    busy, _ = step(reach(phase), CALM, NOW)
    interrupted = (phase is SURGING and phase in phases) or (event == "stopped" and phase is not UNSURGING)
    rescue, action = step(busy, seen, NOW)
    if interrupted:
        assert [action] == (clean_up_from(Phase(phase.value + 1)) or [None])[:1]
    else:
        assert (rescue, action) == (busy, None)


@pytest.mark.parametrize("event", EVENTS)
def test_nothing_stops_a_release_or_revives_a_rescue(event):
    releasing = answer(reach(DRY_RUNNING, a_rescue()), NO)
    actions, done = play_out(releasing, EVENTS[event][0])
    assert (actions, done.ending) == ([RELEASING], Ending.REFUSED)
    assert step(done, EVENTS[event][0], NOW) == (done, None)


@pytest.mark.parametrize("phase", BEFORE_EVICTING, ids=lambda phase: phase.name)
def test_a_refusal_undoes_even_the_write_that_was_refused(phase):
    actions, rescue = play_out(answer(reach(phase), NO))
    assert (actions, rescue.ending, rescue.why) == (clean_up_from(Phase(phase.value + 1)), Ending.REFUSED, "no")
    assert not rescue.has_evicted


def test_a_surge_that_gets_no_reply_is_undone_and_not_tried_again():
    actions, rescue = play_out(answer(reach(SURGING), SILENCE))
    assert (actions, rescue.ending) == ([UNSURGING, RELEASING], Ending.REFUSED)


@pytest.mark.parametrize("phase", [each for each in GOING_ON[:-1] if each is not SURGING], ids=lambda phase: phase.name)
def test_no_reply_is_retried_after_a_pause_and_then_given_up(phase):
    rescue, now = reach(phase), NOW
    for _ in range(MOST_ATTEMPTS - 1):
        rescue = answer(rescue, SILENCE, now)
        assert (rescue.phase, step(rescue, CALM, now)[1]) == (phase, None)
        now = rescue.not_before
    rescue = answer(rescue, SILENCE, now)
    assert rescue.ending is (None if phase is UNSURGING else Ending.INTERRUPTED)
    assert rescue.phase.value > phase.value


@pytest.mark.parametrize("reply", [NO, SILENCE])
def test_a_release_is_retried_for_ever(reply):
    rescue = answer(reach(DRY_RUNNING, a_rescue()), NO)
    for _ in range(2000):
        rescue = answer(rescue, reply, rescue.not_before)
    assert rescue.phase is RELEASING


@pytest.mark.parametrize("phase", [*GOING_ON, DONE], ids=lambda phase: phase.name)
def test_a_reply_to_no_action_is_a_bug(phase):
    with pytest.raises(ValueError, match="no action out"):
        on_reply(replace(a_rescue(), phase=phase), OK, NOW)


@pytest.mark.parametrize(
    ("seen", "ending"),
    [
        (Observation(POD, lingering=True), Ending.TIMED_OUT),
        (CALM, Ending.MISPREDICTED),
        (Observation(POD, current=False), Ending.INTERRUPTED),
    ],
)
def test_the_deadline_is_the_longest_grace_period_and_a_minute(seen, ending):
    waiting = reach(WAITING, a_rescue())
    assert play_out(waiting, seen, NOW + 89.9) == ([], waiting)
    actions, rescue = play_out(waiting, seen, NOW + 90)
    assert (actions, rescue.ending) == ([RELEASING], ending)


def test_nobody_is_evicted_past_the_deadline():
    actions, rescue = play_out(half_way(), CALM, NOW + 90)
    assert (actions, rescue.ending) == ([RELEASING], Ending.INTERRUPTED)


def test_a_refusal_half_way_keeps_the_hold_for_a_successor():
    refused = answer(half_way(), NO._replace(refused=("job-1",)))
    assert (refused.phase, refused.refused) == (RECONSIDERING, ("job-1",))
    assert play_out(refused)[0] == [RECONSIDERING, RELEASING]
    assert play_out(refused, BOUND)[0] == [RELEASING]
    assert answer(refused, OK).phase is DONE
    successor = begin(refused.plan, refused.hold, refused.workload, successor_of=refused)
    assert play_out(successor, Observation(None))[0] == [RELEASING]


def test_half_a_plan_sits_out_a_stale_watch_and_is_finished_by_a_stopping_leader():
    assert play_out(half_way(), Observation(POD, current=False)) == ([], half_way())
    assert play_out(half_way(), Observation(POD, stopping_since=NOW))[0] == [EVICTING]
    assert play_out(half_way(), Observation(POD, paused=True))[0] == [RELEASING]


def test_half_a_plan_sits_out_an_outage_until_its_deadline():
    rescue = answer(half_way(), SILENCE)
    while rescue.not_before < rescue.hold.deadline:
        rescue = answer(rescue, SILENCE, rescue.not_before)
    assert (rescue.phase, rescue.ending) == (EVICTING, None)
    assert play_out(rescue, CALM, rescue.hold.deadline)[0] == [RELEASING]


def test_a_victim_that_left_by_itself_is_not_evicted():
    actions, rescue = play_out(reach(EVICTING, a_rescue()), Observation(POD, leaving=frozenset({ONE.pod.uid})))
    assert (actions, rescue.results) == ([EVICTING], {"web-1": EvictionResult.GONE, "job-1": EvictionResult.EVICTED})


def test_an_eviction_whose_reply_was_lost_is_settled_by_reading():
    lost = on_reply(step(reach(EVICTING, a_rescue(victims=(ONE,))), CALM, NOW)[0], SILENCE, NOW)
    unsure = after_reading(lost)
    seen_leaving = play_out(unsure, Observation(POD, leaving=frozenset({"web-1"})))[1]
    assert unsure.results == {"web-1": EvictionResult.UNKNOWN}
    for rescue in (after_reading(lost, found=EVICTED), seen_leaving):
        assert (rescue.phase, rescue.results) == (WAITING, {"web-1": EvictionResult.EVICTED})


@pytest.mark.parametrize("leaving", [(), ("web-1",), ("job-1",), ("web-1", "job-1")])
def test_an_eviction_that_cuts_a_pause_short_is_checked_like_any_other(leaving):
    pausing, seen = answer(reach(EVICTING, a_rescue()), SILENCE), Observation(POD, leaving=frozenset(leaving))
    assert is_about_to_evict(pausing, seen.leaving, NOW) == (
        step(pausing, seen, NOW)[0].execution.in_flight is Action.EVICT
    )


@pytest.mark.parametrize(
    "reply", [NO, Reply(ReplyStatus.RETRY), Reply(ReplyStatus.RETRY, result=EvictionResult.REFUSED)]
)
def test_no_later_answer_makes_a_lost_one_a_refusal(reply):
    unsure = answer(reach(EVICTING, a_rescue()), SILENCE)
    assert answer(unsure, reply, unsure.not_before).results == {"web-1": EvictionResult.UNKNOWN}


def test_a_migration_counts_as_accepted():
    rescue = answer(half_way(), Reply(ReplyStatus.DONE, result=EvictionResult.MIGRATING))
    assert (rescue.phase, rescue.results["job-1"]) == (WAITING, EvictionResult.MIGRATING)


class TestSideBySide:
    @staticmethod
    def after(*replies):
        sent, phase = step(reach(EVICTING, a_rescue()), replace(CALM, side_by_side=True), NOW)
        assert (phase, sent.execution.sending, set(sent.results.values())) == (
            EVICTING,
            (ONE, TWO),
            {EvictionResult.UNKNOWN},
        )
        return after_reading(on_reply(sent, Reply.to_all(replies), NOW))

    def test_one_action_evicts_them_all(self):
        rescue = self.after(EVICTED, EVICTED)
        assert (rescue.phase, list(rescue.results.values())) == (WAITING, [EvictionResult.EVICTED] * 2)

    def test_only_the_one_that_got_no_answer_is_sent_again(self):
        rescue = self.after(SILENCE, EVICTED)
        assert (step(rescue, CALM, rescue.not_before)[0].execution.sending, set(rescue.execution.in_doubt)) == (
            (ONE,),
            {"web-1"},
        )

    def test_the_rest_may_go_together_once_the_first_has_gone_alone(self):
        three = replace(TWO, pod=replace(TWO.pod, uid="job-2", name="job-2"))
        rescue = half_way()
        rescue = replace(rescue, execution=replace(rescue.execution, remaining=(TWO, three)))
        assert len(step(rescue, replace(CALM, side_by_side=True), NOW)[0].execution.sending) == 2

    def test_after_no_answer_they_go_one_at_a_time(self):
        rescue = self.after(SILENCE, SILENCE)
        assert step(rescue, replace(CALM, side_by_side=True), rescue.not_before)[0].execution.sending == (ONE,)

    def test_the_longest_pause_that_was_asked_for_is_kept(self):
        assert self.after(SILENCE, Reply(ReplyStatus.RETRY, retry_after=4)).not_before == NOW + 4

    def test_a_refusal_ends_it_and_the_other_stays_on_the_account(self):
        rescue = self.after(SILENCE, NO._replace(refused=("job-1",)))
        assert (rescue.phase, rescue.ending, rescue.refused) == (RECONSIDERING, Ending.REFUSED, ("job-1",))
        assert rescue.results == {"web-1": EvictionResult.UNKNOWN, "job-1": EvictionResult.REFUSED}


class TestSoftHolds:
    def test_it_stays_soft_while_the_nomination_stays(self):
        actions, rescue = play_out(reach(WAITING, a_rescue(soft=True)), NOMINATED, NOW + 60)
        assert (actions, rescue.hold.soft, rescue.ending) == ([], True, None)

    def test_it_is_hardened_once_the_nomination_has_come_and_gone(self):
        seen = play_out(reach(WAITING, a_rescue(soft=True)), NOMINATED)[1]
        actions, rescue = play_out(seen)
        assert (actions, rescue.hold.soft, rescue.phase) == ([TOLERATING, HOLDING, NOMINATING], False, WAITING)
        assert play_out(rescue, CALM, NOW + 60)[0] == []

    def test_a_nomination_gets_time_to_show_but_not_for_ever(self):
        waiting = reach(WAITING, a_rescue(soft=True))
        assert play_out(waiting, CALM, NOW + NOMINATION_LAG - 1)[1].hold.soft
        assert play_out(waiting, Observation(POD, current=False), NOW + NOMINATION_LAG)[1].hold.soft
        assert not play_out(waiting, CALM, NOW + NOMINATION_LAG)[1].hold.soft

    def test_hardening_half_way_starts_no_second_spare_and_evicts_nobody_twice(self):
        half = answer(reach(EVICTING, a_rescue(victims=(TWO, SURGED), soft=True)))
        actions, _ = play_out(half, replace(NOMINATED, needs_a_hard_hold=True))
        assert actions == [TOLERATING, HOLDING, NOMINATING, DRY_RUNNING, RECORDING, EVICTING, UNSURGING]

    @pytest.mark.parametrize(("phase", "nominates"), [(HOLDING, True), (NOMINATING, False)])
    def test_if_a_write_of_it_is_forbidden_a_hard_one_is_placed(self, phase, nominates):
        actions, rescue = play_out(answer(reach(phase, a_rescue(victims=(), soft=True)), FORBIDDEN))
        assert (actions, rescue.hold.soft) == ([TOLERATING, HOLDING] + [NOMINATING] * nominates, False)

    def test_a_plan_that_rests_on_the_nomination_ends_without_it(self):
        rescue = answer(reach(NOMINATING, a_rescue(soft=True, needs_nomination=True)), FORBIDDEN)
        assert (play_out(rescue)[0], rescue.ending) == ([RELEASING], Ending.REFUSED)

    def test_a_successor_does_not_soften_a_hard_hold(self):
        soft = a_rescue(soft=True)
        assert not begin(soft.plan, soft.hold, soft.workload, successor_of=half_way()).hold.soft


@times_the_profile(6)
@given(
    st.booleans(),
    st.booleans(),
    st.lists(
        st.tuples(
            st.sampled_from([CALM, NOMINATED] * 30 + [seen for seen, _, _ in EVENTS.values()]),
            st.sampled_from([EVICTED] * 8 + [NO, FORBIDDEN, SILENCE, None]),
        ),
        min_size=10,
        max_size=30,
    ),
)
def test_whatever_happens_evictions_are_guarded_and_everything_is_undone(surging, soft, happenings):
    rescue, now, asked, succeeded = a_rescue(victims=(SURGED if surging else ONE, TWO), soft=soft), NOW, [], set()
    for seen, reply in happenings:
        rescue, phase = step(rescue, seen, now)
        asked.append(phase)
        if phase is EVICTING:
            assert {NOMINATING if rescue.hold.soft else TOLERATING, HOLDING, DRY_RUNNING, RECORDING} <= succeeded
            assert (seen.current, seen.holds_intact, seen.paused, seen.obstacle) == (True, True, False, None)
            assert (seen.pod.node, rescue.ending) == (None, None)
        if rescue.busy and reply:
            succeeded |= {rescue.phase} if reply is EVICTED else set()
            rescue = on_reply(rescue, NO if rescue.phase is RECONSIDERING else reply, now)
        now += 1
    rescue = on_reply(rescue, SILENCE, now) if rescue.busy else rescue
    last_actions, rescue = play_out(rescue, CALM, now + 1000)
    asked = [phase for phase in asked + last_actions if phase]
    assert rescue.phase is DONE
    assert (asked[-1:] == [RELEASING]) == (HOLDING in asked)
    assert (UNSURGING in asked) == (SURGING in asked)
