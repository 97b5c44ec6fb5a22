"""The executor's invariants on a fake clock, and proof that they can fail."""

from dataclasses import replace

import pytest

from rescheduler.core.execution import executor, move
from rescheduler.core.execution.wholeness import Wholeness
from simulations.executor.command import Tally, violations


def test_the_invariants_hold_on_two_thousand_seeds():
    tally = Tally()
    assert list(violations(range(2000), tally)) == []
    assert min(tally.endings[each] for each in ("drained", "killed", "stopped", "interrupted", "timed out")) > 50
    assert min(tally.actions[each.name] for each in move.Action) > 500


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
    patch.setattr(Wholeness, "_counts", lambda *_: True)


def a_stop_forgets_the_surge(patch):
    honest = move.call_off
    patch.setattr(move, "call_off", lambda execution: replace(honest(execution), is_scaled_up=False))


@pytest.mark.parametrize(
    ("fault", "found"),
    [
        (sent_is_not_leaving, "went down, and no forecast said so"),
        (no_answer_is_a_refusal, "the drain does not say that it may have been"),
        (a_new_pod_need_not_be_ready, "exit 0, with"),
        (a_stop_forgets_the_surge, "left scaled up"),
    ],
)
def test_it_finds_a_fault_that_is_put_in(monkeypatch, fault, found):
    fault(monkeypatch)
    assert any(found in violation for _, violation in violations(range(2000), Tally()))
