"""A quick slice of `python -m simulations.agreement`."""

import pytest

from simulations.agreement.comparison import Tally
from simulations.agreement.device_comparison import DeviceTally
from simulations.agreement.device_scenario import device_scenario
from simulations.agreement.hardware import LATER_GATES
from simulations.agreement.oracle import oracle
from simulations.agreement.scenario import scenario


@pytest.mark.control_plane
@pytest.mark.parametrize("version", ["1.34", "1.30"])
def test_our_verdicts_are_the_schedulers(version):
    tally = Tally()
    with oracle(version) as scheduler:
        for seed in (5, 16, 27, 34):
            answer = scheduler.ask(scenario(seed))
            tally.add(seed, answer, scheduler.minor_version)

    assert tally.disagreements == []
    assert tally.unseen() == []

    # The comparison can fail: had the scheduler refused every node, each of our fits would be reported.
    doctored = Tally()
    doctored.add(seed, answer._replace(feasible=dict.fromkeys(answer.feasible, frozenset())), scheduler.minor_version)
    assert len(doctored.disagreements) == sum(map(len, answer.feasible.values())) > 0


@pytest.mark.control_plane
@pytest.mark.parametrize(("gates", "seeds"), [(False, (1, 4)), (True, (1, 16))], ids=["by default", "with the gates"])
def test_our_verdicts_on_devices_are_the_schedulers(gates, seeds):
    tally = DeviceTally(gates)
    with oracle("1.34", LATER_GATES if gates else ()) as scheduler:
        for seed in seeds:
            tally.add(seed, scheduler.ask(device_scenario(seed, gates)), scheduler.minor_version)

    assert tally.disagreements == []
    assert tally.unseen() == []
    assert tally.unmodelled.total() + tally.cautious < 15 * len(seeds)


def test_a_seed_always_gives_the_same_cluster():
    assert scenario(1) == scenario(1) != scenario(2)
    assert device_scenario(1, True) == device_scenario(1, True) != device_scenario(2, True)
