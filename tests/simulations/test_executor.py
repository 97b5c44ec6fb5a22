"""The executor's invariants on a fake clock, and proof that they can fail."""

import math
from dataclasses import replace

import pytest

from rescheduler.analysis.drain import forecast
from rescheduler.core.eviction import starting, uptime
from rescheduler.core.execution import executor, move, trust
from rescheduler.core.execution.wholeness import Wholeness
from rescheduler.core.planner import vacate_order
from rescheduler.core.plans.move import Move
from rescheduler.schema.settings.drain import DrainSettings
from simulations.executor.command import Tally, violations


def test_the_invariants_hold_on_seven_hundred_seeds():
    tally = Tally()
    assert list(violations(range(700), tally)) == []
    assert min(tally.endings[each] for each in ("drained", "killed", "stopped", "interrupted", "timed out")) > 25
    assert min(tally.actions[each.name] for each in move.Action) > 150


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
    patch.setattr(trust.Gate, "is_shut", False)


def any_pod_may_go_first(patch):
    patch.setattr(Move, "is_risky", False)
    patch.setattr(vacate_order, "can_be_spared", lambda *_: True)
    patch.setattr(forecast, "can_be_spared", lambda *_: True)


def waves_are_only_printed(patch):
    patch.setattr(trust.Gate, "_wave_of", lambda *_: 0)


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
    assert any(found in violation for _, violation in violations(range(2000), Tally()))
