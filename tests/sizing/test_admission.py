from fractions import Fraction

import pytest

from rescheduler.sizing.admission import noting_full_quota, within_limit_ranges
from rescheduler.sizing.inventory import Amounts, Bounds, LimitRanges
from tests.sizing.test_advice import GOAL, SETTING_LIMITS, advised, codes, cpu


@pytest.mark.parametrize(
    ("bounds", "goal", "change"),
    [
        (Bounds(least=800), GOAL, (800, 4000)),
        (Bounds(ratio=Fraction(3)), GOAL, (1334, 4000)),
        (Bounds(ratio=Fraction(1)), GOAL, None),
        (Bounds(least=800, ratio=Fraction(3)), SETTING_LIMITS, (800, 800)),
    ],
)
def test_a_request_is_lowered_only_as_far_as_a_limit_range_allows(bounds, goal, change):
    advice = within_limit_ranges(advised(cpu(4000, 4000), goal=goal, limit_ranges=LimitRanges({"cpu": bounds})))
    assert advice.containers[0].changes.get("cpu") == change
    assert codes(advice) == {"limit_range"}


@pytest.mark.parametrize(
    ("today", "ranges", "admitted"),
    [
        (200, LimitRanges(container={"cpu": Bounds(most=400)}), False),
        (200, LimitRanges(container={"cpu": Bounds(most=500)}), True),
        (200, LimitRanges(pod={"cpu": Bounds(most=900)}), False),
        (2000, LimitRanges(pod={"cpu": Bounds(least=1001)}), False),
        (2000, LimitRanges(pod={"cpu": Bounds(ratio=Fraction(3))}), False),
        (2000, LimitRanges(pod={"cpu": Bounds(1000, 4000, Fraction(4))}), True),
    ],
)
def test_a_change_that_a_limit_range_would_refuse_is_withdrawn(today, ranges, admitted):
    advice = within_limit_ranges(advised(cpu(today, today), cpu(today, today, name="proxy"), limit_ranges=ranges))
    assert advice.has_changes is admitted
    assert [each.code for each in advice.findings] == ([] if admitted else ["limit_range"])


@pytest.mark.parametrize(
    ("quota", "over"), [(Amounts(1499), True), (Amounts(None, 2999), True), (Amounts(1500, 3000), False)]
)
def test_only_what_grows_is_warned_of_a_full_quota(quota, over):
    grows, shrinks = noting_full_quota([advised(cpu(100, 200), pods=2), advised(cpu(900, 2000))], {"cpu": quota})
    assert [each.code for each in grows.findings] == (["over_quota"] if over else [])
    assert shrinks.findings == ()
