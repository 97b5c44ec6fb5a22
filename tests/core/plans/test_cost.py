from dataclasses import replace

import pytest

from rescheduler.core.model.policy import Prefer
from rescheduler.core.plans.cost import Cost

BASE = Cost(top_priority=0, stranded=1, surges=1, victims=2, work_lost=1, excess=1, stranded_weight=1)


@pytest.mark.parametrize(
    ("changes", "prefer", "words"),
    [
        ({"top_priority": 5, "stranded": 2}, Prefer.LANDING, "it evicts a pod of priority 5, above 0"),
        ({"stranded": 2, "stranded_weight": 2, "victims": 9}, Prefer.LANDING, "it strands 2 victims, not 1"),
        ({"stranded": 2, "stranded_weight": 2, "victims": 9}, Prefer.FEWEST, "it evicts 9 pods, not 2"),
        ({"stranded": 0, "stranded_weight": 0, "victims": 3}, Prefer.FEWEST, "it evicts 3 pods, not 2"),
        ({"stranded_weight": 4, "goes_down": 1}, Prefer.LANDING, "the victims that it strands are larger"),
        ({"goes_down": 1, "surges": 2}, Prefer.LANDING, "it takes 1 workload down, not 0"),
        ({"surges": 2, "victims": 3}, Prefer.LANDING, "it needs 2 spares, not 1"),
        ({"excess": 2}, Prefer.LANDING, "it frees more room than is needed"),
        ({}, Prefer.FEWEST, "it costs the same, and comes later by name"),
    ],
)
def test_the_part_that_decides_is_named(changes, prefer, words):
    loser = replace(BASE, **changes)
    assert loser.rank(prefer) >= BASE.rank(prefer)
    assert loser.why_it_loses_to(BASE, prefer) == words
