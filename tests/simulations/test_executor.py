"""The executor's invariants on a fake clock, and proof that they can fail."""

import math
from dataclasses import replace

import pytest

from rescheduler.analysis.drain import forecast
from rescheduler.core.eviction import starting, uptime
from rescheduler.core.execution import executor, move, pacing, trust
from rescheduler.core.execution.rooms import Rooms
from rescheduler.core.execution.wholeness import Wholeness
from rescheduler.core.planner import vacate_order
from rescheduler.core.plans.move import Move
from rescheduler.schema.settings.drain import DrainSettings
from simulations.executor.command import violations
from simulations.executor.crowding import draw_crowded
from simulations.executor.holds import Keeper
from simulations.executor.process import Tally
from simulations.executor.scenario import draw_roomy


def test_the_invariants_hold_on_seven_hundred_seeds():
    tally = Tally()
    assert list(violations(range(700), draw_roomy, tally)) == []
    assert min(tally.endings[each] for each in ("drained", "killed", "stopped", "interrupted", "timed out")) > 25
    assert min(tally.actions[each.name] for each in move.Action) > 150


def test_the_invariants_hold_on_four_hundred_seeds_with_little_room():
    tally = Tally()
    assert list(violations(range(400), draw_crowded, tally)) == []
    assert min(tally.endings[each] for each in ("drained", "placed", "killed", "stopped", "interrupted")) > 25
    assert min(tally.rooms[each] for each in ("drain with a chain", "make-room with a chain")) > 50
    assert tally.rooms["make-room with no chain"] > 50
    assert min(tally.holds[each] for each in ("soft", "tolerations refused", "left to a later run")) > 25


def sent_is_not_leaving(patch):
    """From its request until the watch shows it, an evicted pod passes for a Ready sibling."""
    honest = executor.next_round

    def next_round(queue, goal, world, given):
        blind = [replace(each, move=replace(each.move, pod=replace(each.move.pod, uid=""))) for each in given.under_way]
        return honest(queue, goal, world, replace(given, under_way=blind))

    patch.setattr(executor, "next_round", next_round)


def no_answer_is_a_refusal(patch):
    honest = move._after_evicting
    refused = move.Reply(move.ReplyStatus.REFUSED, result=move.EvictionResult.REFUSED)

    def after_evicting(execution, each, reply):
        return honest(execution, each, refused if reply.status is move.ReplyStatus.RETRY else reply)

    patch.setattr(move, "_after_evicting", after_evicting)


def a_new_pod_need_not_be_ready(patch):
    patch.setattr(Wholeness, "counts", lambda *_: True)


def ready_is_available(patch):
    patch.setattr(starting, "min_ready_of", lambda *_: 0)


def no_stateful_set_is_ordered(patch):
    patch.setattr(uptime, "is_ordered", lambda *_: False)


def all_moves_begin_at_once(patch):
    patch.setattr(trust.Throttle, "is_shut", False)


def any_pod_may_go_first(patch):
    patch.setattr(Move, "is_risky", False)
    patch.setattr(vacate_order, "can_be_spared", lambda *_: True)
    patch.setattr(forecast, "can_be_spared", lambda *_: True)


def waves_are_only_printed(patch):
    patch.setattr(trust.Throttle, "_wave_of", lambda *_: 0)


def max_parallel_is_lost(patch):
    honest = DrainSettings.goal
    patch.setattr(DrainSettings, "goal", lambda *given: replace(honest(*given), max_parallel=None))


def a_start_may_take_for_ever(patch):
    honest = Wholeness.__init__
    patch.setattr(Wholeness, "__init__", lambda self, moves, world, _, owed: honest(self, moves, world, math.inf, owed))


def a_stop_forgets_the_surge(patch):
    honest = move.call_off
    patch.setattr(move, "call_off", lambda execution: replace(honest(execution), is_scaled_up=False))


@pytest.mark.parametrize(
    ("fault", "found"),
    [
        (sent_is_not_leaving, "went down, and no forecast said so"),
        (no_answer_is_a_refusal, "the drain does not say that it may have been"),
        (a_new_pod_need_not_be_ready, "exit 0, with"),
        (ready_is_available, "left with no Available pod"),
        (no_stateful_set_is_ordered, "are away at once"),
        (all_moves_begin_at_once, "replacements had become Available"),
        (any_pod_may_go_first, "could not be spared"),
        (waves_are_only_printed, "before its wave"),
        (max_parallel_is_lost, "past --max-parallel"),
        (a_start_may_take_for_ever, "it does not end"),
        (a_stop_forgets_the_surge, "left scaled up"),
    ],
)
def test_it_finds_a_fault_that_is_put_in(monkeypatch, fault, found):
    fault(monkeypatch)
    assert any(found in violation for _, violation in violations(range(2000), draw_roomy, Tally()))


def no_move_waits_for_its_hold(patch):
    patch.setattr(Rooms, "postponed", lambda *_: {})


def a_chain_has_no_order(patch):
    honest = pacing._move_now

    def move_now(pod, judge, stranded, queued, given):
        planned = given.planned.get(pod.uid)
        return planned if planned and planned.is_chained else honest(pod, judge, stranded, queued, given)

    patch.setattr(pacing, "_move_now", move_now)
    patch.setattr(pacing, "_why_after_another", lambda *_: None)
    patch.setattr(pacing, "_takes_no_landing", lambda *_: True)
    patch.setattr(trust.Throttle, "admits", lambda *_: True)
    all_moves_begin_at_once(patch)


def a_hold_ends_with_its_makers(patch):
    honest = Rooms.look

    def look(self, queued, under_way, homeless, world):
        why = honest(self, queued, under_way, homeless, world)
        self.wanted = self.wanted if self.displaced(world.cluster) else {}
        return why

    patch.setattr(Rooms, "look", look)


def room_is_made_for_nobody(patch):
    patch.setattr(Rooms, "awaited", lambda self, _: self._target and self._target.pod)
    patch.setattr(Rooms, "_why_the_plan_fails", lambda *_: None)


def the_pod_need_not_be_bound(patch):
    honest = Rooms.awaited

    def awaited(self, cluster):
        return honest(self, cluster) if any(uid in cluster.pods for uid in self._own) else None

    patch.setattr(Rooms, "awaited", awaited)


def any_neighbour_may_make_room(patch):
    def displaced(self, cluster):
        return [pod for pod in cluster.pods.values() if pod.node in self.wanted and not pod.terminating]

    patch.setattr(Rooms, "displaced", displaced)


def any_number_may_be_stranded(patch):
    patch.setattr(executor.Executor, "_strand_or_stop", lambda *_: None)


def a_drain_keeps_its_holds(patch):
    patch.setattr(Keeper, "_is_ours", lambda *_: False)


@pytest.mark.parametrize(
    ("fault", "found"),
    [
        (no_move_waits_for_its_hold, "was not held"),
        (a_chain_has_no_order, "had left its room"),
        (a_hold_ends_with_its_makers, "was let go before"),
        (room_is_made_for_nobody, "needed no room any more"),
        (the_pod_need_not_be_bound, "not bound"),
        (any_neighbour_may_make_room, "no forecast named it"),
        (any_number_may_be_stranded, "exit 0, with the replacement"),
        (a_drain_keeps_its_holds, "is left held"),
    ],
)
def test_it_finds_a_fault_in_making_room(monkeypatch, fault, found):
    fault(monkeypatch)
    assert any(found in violation for _, violation in violations(range(2000), draw_crowded, Tally()))
