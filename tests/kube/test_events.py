from structlog.testing import capture_logs

from rescheduler.kube.events import Recorder, Subject
from simulations.objects import node
from simulations.proxy import matching


async def test_events_show_in_kubectl_describe(plane, client, until):
    name = "n" * 60 + "." + "n" * 60
    (created,) = plane.create(node("a") | {"metadata": {"name": name}})
    async with Recorder(client) as events:
        events.record(Subject("v1", "Node", "", name, created["metadata"]["uid"]), "Held", "x" * 5000, warning=True)
        await until(lambda: plane.items("Event", fields="reason=Held"))
    assert "Warning  Held" in plane.kubectl("describe", "node", name)


async def test_a_server_that_hangs_costs_events_and_one_warning(proxy, client):
    proxy.hang(matching("POST", "/events"), times=None)
    with capture_logs() as logs:
        async with Recorder(client) as events:
            for _ in range(6000):
                events.record(Subject("v1", "Pod", "default", "web", "uid"), "Evicted", "evicted")
    assert [record["event"] for record in logs] == ["events_dropped"]
