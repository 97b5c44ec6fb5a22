import asyncio
import math
import time
from contextlib import asynccontextmanager

import pytest

from rescheduler.kube.client import connect
from rescheduler.kube.errors import Forbidden
from rescheduler.kube.watch import Watch, object_key
from rescheduler.schema.settings.common import ConnectionSettings
from simulations.objects import manifest
from simulations.proxy import matching

MAPS = "/api/v1/namespaces/default/configmaps"


def config_map(name, value=""):
    return manifest("v1", "ConfigMap", name, "default") | {"data": {"value": value}}


class Values(dict):
    sweeps = 0

    def put(self, item):
        self[object_key(item)] = item["data"]["value"]

    def remove(self, item):
        del self[object_key(item)]

    def sweep(self, seen):
        self.sweeps += 1
        for key in self.keys() - seen:
            del self[key]


@asynccontextmanager
async def watching(client, sink, seconds=3):
    watch = Watch(client, MAPS, sink, timeout=seconds)
    assert watch.staleness() == math.inf
    async with asyncio.TaskGroup() as tasks:
        running = tasks.create_task(watch.run())
        await asyncio.wait_for(watch.synced.wait(), 60)
        yield watch
        running.cancel()


async def test_follows_changes_past_faults_and_a_bad_object(plane, proxy, client, until):
    plane.create(config_map("a"), config_map("b"), manifest("v1", "ConfigMap", "no-data", "default"))
    proxy.answer(lambda request: request.is_watch, 500, times=2)
    values = Values()
    async with watching(client, values):
        plane.delete("ConfigMap", "a")
        plane.create(config_map("large", "<" * 900_000))  # over 5 MB once the server has escaped it
        plane.patch("ConfigMap", "b", {"data": {"value": "new"}})
        await until(lambda: values.get("default/b") == "new")
    assert (sorted(values), values.sweeps) == (["default/b", "default/large"], 1)


async def test_silence_is_noticed_and_an_expiry_sweeps_what_was_missed(plane, proxy, client, until):
    plane.create(config_map("a"), config_map("b"))
    values = Values()
    async with watching(client, values) as watch:
        silence = proxy.silence_watches()
        plane.delete("ConfigMap", "a")
        await until(watch.stale)
        assert "default/a" in values
        while values.sweeps < 2:
            await asyncio.to_thread(proxy.expire_watches)
            await asyncio.sleep(0.3)
        silence.remove()
        await until(lambda: not watch.stale())
    assert list(values) == ["default/b"]


async def test_a_quiet_resource_stays_current_but_a_frozen_process_does_not(plane, proxy, client, until):
    class Noting(Values):
        def put(self, item):
            self[object_key(item)] = watch.stale()

    stale_at = Noting()
    async with watching(client, stale_at) as watch:
        began = time.monotonic()
        await until(lambda: time.monotonic() - watch.staleness() > began + 0.5)
        plane.create(config_map("a"), config_map("b"))
        time.sleep(4.1)  # noqa: ASYNC251 (a freeze that outlasts the open watch by the timeout)
        await until(lambda: len(stale_at) == 2 and not watch.stale())
    assert (stale_at, stale_at.sweeps) == ({"default/a": True, "default/b": True}, 1)


async def test_a_long_list_lets_other_tasks_run(plane, client):
    turns = 0

    async def count_turns():
        nonlocal turns
        while True:
            turns += 1
            await asyncio.sleep(0)

    class Slow(Values):
        def put(self, item):
            time.sleep(0.01)
            self[object_key(item)] = turns

    plane.create(*(config_map(name) for name in "abcde"))
    counting, turn_of = asyncio.create_task(count_turns()), Slow()
    async with watching(client, turn_of):
        counting.cancel()
    assert len(set(turn_of.values())) == 5


async def test_a_version_from_before_a_restore_leads_to_a_new_list(proxy, client, until):
    causes = [{"reason": "ResourceVersionTooLarge"}]
    proxy.answer(lambda request: request.is_watch, 504, causes=causes)
    values = Values()
    async with watching(client, values):
        await until(lambda: values.sweeps > 1)
    assert sum(matching("GET", MAPS)(request) and not request.is_watch for request in proxy.requests) == 2


async def test_a_forbidden_first_list_is_raised(kubeconfig_with):
    async with connect(ConnectionSettings(kubeconfig=kubeconfig_with())) as client:
        with pytest.raises(Forbidden):
            await Watch(client, MAPS, Values(), timeout=3).run()
