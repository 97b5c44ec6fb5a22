"""A rolling run in which the pods really stop and start, and the kubelets renew their Leases."""

from simulations import objects as o
from simulations.tools import program
from tests.e2e.drain_scene import Drain, assert_clean, cordoned
from tests.e2e.surge_scene import History


def test_each_node_is_empty_when_its_command_runs_and_the_service_stays_up(plane, tmp_path):
    web, kubectl = o.deployment("web", "200m", replicas=2), f"{program('kubectl')} --kubeconfig={plane.kubeconfig}"
    plane.arrange({"a": [web], "b": [web]})
    running = "--field-selector spec.nodeName=$NODE,status.phase=Running"
    history, command = History(plane), f"{kubectl} get pods -o name {running} > {tmp_path}/$NODE"

    assert Drain(plane, "a", "b", "c", "--replace", f"--exec={command}", "--restart-wait=1s").wait() == 0

    assert {each.name: each.read_text() for each in tmp_path.iterdir()} == dict.fromkeys("abc", "")
    assert (history.replay()[0], len(plane.wait_running("web", 2)), cordoned(plane)) == (1, 2, [])
    assert_clean(plane)
