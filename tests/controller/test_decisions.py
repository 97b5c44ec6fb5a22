"""What the loop decides for stuck pods, on a view that the test fills. Nothing here sends a request."""

import asyncio
from dataclasses import replace
from types import SimpleNamespace

import pytest
from prometheus_client import CollectorRegistry

from rescheduler.controller.context import Context
from rescheduler.controller.decisions import Abandoned, Decisions
from rescheduler.controller.loop import Loop
from rescheduler.controller.reporting.events import Events
from rescheduler.controller.reporting.reporter import Reporter
from rescheduler.core.model.policy import DEFAULT_TAINT_KEY, Policy, Prefer
from rescheduler.core.rescue.brakes import Brake
from rescheduler.core.rescue.landings import Landings
from rescheduler.core.rescue.queue import Queue
from rescheduler.live.custom_owners import CustomOwners
from rescheduler.live.ledger_store import LedgerStore
from rescheduler.live.rescue.actions import RescueActions
from rescheduler.live.surge.interface import NoSpares
from rescheduler.live.surge.vetoes import Vetoes
from rescheduler.live.view import View
from rescheduler.schema.settings.run import RunSettings
from rescheduler.telemetry.metrics import Metrics
from tests.core.build import NOW, critical, node, pod, victims
from tests.core.rescue.rescues import a_rescue

DNS = critical(2000, "dns")
# One victim that is stranded on a, or eight that land from b.
CHOICE = [
    *(node(name, cpu) for name, cpu in [("a", 3000), ("b", 2000), ("c", 1000), ("d", 1000)]),
    pod("big-1", 2000, "a"),
    *(pod(f"small-{index}", 250, "b") for index in range(8)),
]
HOLDING_A = a_rescue(victims=(), pending=critical(1000, "other"))


class Scene:
    def __init__(self, *values, prefer=Prefer.LANDING, **settings):
        self.now, self.registry = NOW, CollectorRegistry()
        view = View(34, DEFAULT_TAINT_KEY)
        for value in values:
            view.cluster.put(value)
        events = Events(SimpleNamespace(record=lambda *_, **__: None, give_way=lambda: None))
        run = RunSettings(**settings)
        report = Reporter(view, events, Metrics(self.registry), lambda: self.now, dry_run=run.dry_run)
        store = LedgerStore(None, "kube-system")
        policy = Policy(prefer=prefer)
        owners, vetoes = CustomOwners(None, view, policy, 10), Vetoes(None, view, policy, 10)
        self.context = Context(run, policy, view, store, report, lambda: self.now, lambda: True, owners, vetoes)
        self.queue = Queue(0)
        self.queue.update([DNS])
        self.stuck = self.queue.get(DNS.uid)

    async def decide(self, *rescues):
        decisions = Decisions(self.context, self.queue, Landings(), lambda: False)
        return (await decisions.decide(self.stuck, rescues)).begun


async def test_with_prefer_fewest_it_waits_for_the_held_node_before_it_evicts_eight():
    scene = Scene(DNS, *CHOICE, prefer=Prefer.FEWEST)
    assert await scene.decide(HOLDING_A) is None
    assert victims((await scene.decide()).plan) == ["big-1"]


async def test_it_takes_the_worse_plan_once_it_has_waited_long_enough():
    scene = Scene(DNS, *CHOICE, prefer=Prefer.FEWEST)
    assert await scene.decide(HOLDING_A) is None
    scene.now += Policy().patience
    assert len((await scene.decide(HOLDING_A)).plan.moves) == 8


async def test_a_refused_victim_is_left_out_until_every_way_has_been_refused():
    scene = Scene(DNS, node("a", 4000), pod("web-1", 2000, "a"), pod("web-2", 2000, "a"))
    scene.stuck.refused_victims.add("web-1")
    assert victims((await scene.decide()).plan) == ["web-2"]
    scene.stuck.refused_victims.add("web-2")
    assert await scene.decide() is None
    assert scene.stuck.blocked is Brake.REFUSED
    assert victims((await scene.decide()).plan) == ["web-1"]


async def test_a_long_plan_is_dropped_once_for_a_rescue_that_has_requests_to_send_and_nothing_is_forgotten():
    scene = Scene(DNS, *(node(f"n{n}", 2000) for n in range(200)), *(pod(f"w{n}", 2000, f"n{n}") for n in range(200)))
    scene.stuck.blocked = "budget"

    async def decide_slowly():
        deciding = asyncio.create_task(scene.decide(HOLDING_A))
        await asyncio.sleep(0)
        scene.now += 2
        return await deciding

    with pytest.raises(Abandoned):
        await decide_slowly()
    assert scene.stuck.blocked == "budget"
    assert (victims((await decide_slowly()).plan), scene.stuck.blocked) == (["w0"], None)


async def test_one_plan_answers_for_all_the_pods_that_are_alike():
    pods = [
        DNS,
        *(replace(DNS, uid=f"dns-{index}", name=f"dns-{index}") for index in range(20)),
        critical(2000, "other"),
    ]
    scene = Scene(*pods, node("a", 1000))
    scene.queue.update(pods)
    await scene.decide()
    assert [stuck.blocked for stuck in scene.queue] == ["no_node"] * 21 + [None]


@pytest.mark.parametrize(("nodes", "blocked"), [("a", 1), ("ab", 0)])
async def test_in_a_dry_run_the_loop_does_not_give_two_pods_the_same_room(nodes, blocked):
    full = [value for name in nodes for value in (node(name, 2000), pod(f"web-{name}", 2000, name))]
    scene = Scene(DNS, replace(DNS, uid="second", name="second"), *full, dry_run=True)

    def counted(outcome):
        return scene.registry.get_sample_value("rescheduler_plans_total", {"outcome": outcome})

    loop = Loop(
        scene.context, None, RescueActions(None, None, SimpleNamespace(spares=NoSpares())), NOW, leads=lambda: True
    )
    running = asyncio.create_task(loop.run())
    for _ in range(1000):
        await asyncio.sleep(0)
    running.cancel()
    await asyncio.wait([running])
    assert (counted("evict"), counted("blocked")) == (2 - blocked, blocked)
