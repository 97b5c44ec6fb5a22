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


async def test_events_that_were_held_back_are_sent_at_exit(plane, client):
    async with Recorder(client) as events:
        events.give_way()
        for index in range(20):
            events.record(Subject("v1", "Pod", "default", f"web-{index}", "uid"), "Evicted", "evicted")
    assert len(plane.items("Event", fields="reason=Evicted")) == 20


async def test_events_that_cannot_be_sent_at_exit_are_not_lost_in_silence(proxy, client):
    proxy.hang(matching("POST", "/events"), times=None)
    with capture_logs() as logs:
        async with Recorder(client) as events:
            events.record(Subject("v1", "Pod", "default", "web", "uid"), "Evicted", "evicted")
    assert [record["error"] for record in logs] == ["there was no time left to send them"]
