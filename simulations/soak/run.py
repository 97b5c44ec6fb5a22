"""One soak from start to verdict. The seed fixes the random choices, but not what a signal happens to interrupt."""

import json
import random
import signal
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import dataclass
from typing import Self

from simulations.control_plane import ControlPlane
from simulations.objects import Json, has_condition
from simulations.outages import Outage, outages, said_to_go_down
from simulations.product import Rescheduler
from simulations.readiness import Readiness
from simulations.safety import beyond_the_plan, broken_budgets, leftovers, listed_at
from simulations.soak.breakers import Breakers
from simulations.soak.bystander import Bystander
from simulations.soak.churn import Churn
from simulations.soak.cluster import LATECOMER, fill
from simulations.soak.latecomers import Latecomers
from simulations.soak.reconciliation import Reconciliation, reconcile
from simulations.soak.replicas import USER, Replicas
from simulations.soak.vain import Worth, appraise, room_at_the_time, too_many_in_vain
from simulations.soak.waits import Waits
from simulations.unkind import UnkindStarts
from simulations.waiting import wait_for

_STEP_SECONDS = (0.4, 1.2)
_CALM_SECONDS = (4.0, 12.0)  # between a leader's election and the next signal
_AIM_SECONDS, _SCATTER_SECONDS = 3.0, 0.06
_BLOWS = {signal.SIGKILL: 4, signal.SIGTERM: 1, signal.SIGSTOP: 1}
_SETTLE_SECONDS = 150  # a hold's whole time, and a failover
_LEDGERS_MEMORY_SECONDS = 3500
_FAILURE_RATE = 0.1


@dataclass(frozen=True)
class Verdict:
    records: list[Json]
    reconciliation: Reconciliation
    evictions: list[tuple[Json, Worth]]
    outages: list[Outage]
    problems: list[str]


class Soak:
    """One soak: in a `with` block, call `step` repeatedly and then `finish`. Its plane needs `audit=True`."""

    def __init__(self, plane: ControlPlane, seed: int) -> None:
        self._plane = plane
        self._pace, self._dice = random.Random(f"pace {seed}"), random.Random(f"blows {seed}")
        fill(plane)
        plane.kubelet.start_rules.append(UnkindStarts(seed, _FAILURE_RATE))
        self._readiness = Readiness(plane)
        self.churn, self.latecomers = Churn(plane, random.Random(seed)), Latecomers(plane)
        self.waits, self.bystander, self.breakers = Waits(), Bystander(), Breakers()
        self.replicas = Replicas(plane)
        self._problems: list[str] = []
        self._judged = 0  # how many of the removed pods have been checked against their budgets
        self._rooms: dict[str, dict[str, int]] = {}  # when each victim began to terminate, by its UID
        self._calm_until: float | None = None
        self._began = time.monotonic()

    def __enter__(self) -> Self:
        self._readiness.__enter__()
        return self

    def __exit__(self, *_: object) -> None:
        self.replicas.kill()
        self._readiness.__exit__()

    def step(self) -> None:
        """Run about a second of the soak: one change to the cluster, and a signal to the leader if one is due."""
        self.replicas.tend()
        self.latecomers.tend()
        self.churn.step()
        self._sample()
        if leader := self.replicas.leader():
            self._calm_until = self._calm_until or time.monotonic() + self._dice.uniform(*_CALM_SECONDS)
            if time.monotonic() >= self._calm_until:
                self._strike(leader)
                self._calm_until = None
        time.sleep(self._pace.uniform(*_STEP_SECONDS))

    def finish(self) -> Verdict:
        """Let the waiting pods be placed, pause the controller, let it clean up, kill it, and run every check."""
        plane, problems = self._plane, self._problems
        wait_for(self._tended_leader, "a leader")
        wait_for(self._waits_are_decided, "the last rescues", _SETTLE_SECONDS)
        # A pod that is still stuck could get a new rescue at any moment, and that hold would be no leftover.
        plane.patch("ConfigMap", "rescheduler", {"data": {"paused": "true"}}, "kube-system")
        problems += self._left_once_paused()
        self.replicas.kill()
        self._sample()
        records = self._audit_records()
        reconciliation = reconcile(records, plane.audit_events(), USER)
        problems += reconciliation.problems + beyond_the_plan(plane.removed, records)
        problems += self.churn.lost_edits() + self._uncharged()
        evictions = appraise(records, plane.removed, plane.items("Pod"), self._rooms)
        problems += self.waits.problems() + self.bystander.problems() + self.breakers.problems(records)
        problems += too_many_in_vain(evictions)
        problems += ["a replica logged a traceback" for each in self.replicas.every if "Traceback" in each.output()]
        if not (reconciliation.accepted and self.replicas.blows):
            problems.append("the soak proves nothing without an eviction and a blow; run it for longer")
        return Verdict(records, reconciliation, evictions, self._outages(records), problems)

    def log(self) -> str:
        return "".join(replica.output() for replica in self.replicas.every)

    def _strike(self, leader: Rescheduler) -> None:
        """Add a critical pod, and signal the leader just after it logs a plan or an eviction.

        A rescue's writes take milliseconds, so a signal at a random time would nearly always miss them.
        """
        [blow] = self._dice.choices(list(_BLOWS), list(_BLOWS.values()))
        if self._dice.random() < 1 / 6:
            self.replicas.strike(self.replicas.follower(leader), signal.SIGKILL)
        sign = self._dice.choice(['"record": "planned"', '"record": "evicting"'])
        seen, deadline = leader.output().count(sign), time.monotonic() + _AIM_SECONDS
        self.churn.add_critical()
        while leader.output().count(sign) == seen and time.monotonic() < deadline:
            time.sleep(0.005)
        time.sleep(self._dice.uniform(0, _SCATTER_SECONDS))
        self.replicas.strike(leader, blow)

    def _sample(self) -> None:
        plane = self._plane
        nodes, pods, now = plane.items("Node"), plane.items("Pod"), time.monotonic()
        self.waits.sample(nodes, pods, plane.items("PodDisruptionBudget"), now)
        self.bystander.sample(nodes, pods, now)
        self.breakers.sample(self._ledger(), time.time())
        self._judge_removals()

    def _waits_are_decided(self) -> bool:
        self.replicas.tend()
        self.latecomers.tend()
        self._sample()
        return self.waits.are_decided()

    def _ledger(self) -> str | None:
        state = self._plane.find("ConfigMap", "rescheduler", "kube-system")
        return state.get("data", {}).get("ledger") if state else None

    def _judge_removals(self) -> None:
        new = self._plane.removed[self._judged :]
        self._judged += len(new)
        self._problems += broken_budgets(self._plane, new)
        for victim in (pod for pod in new if has_condition(pod, "DisruptionTarget")):
            then = (listed_at(self._plane, kind, victim, everywhere=True) for kind in ("Node", "Pod"))
            self._rooms[victim["metadata"]["uid"]] = room_at_the_time(*then)

    def _tended_leader(self) -> Rescheduler | None:
        self.replicas.tend()
        return self.replicas.leader()

    def _left_once_paused(self) -> list[str]:
        def is_clean() -> bool:
            leader = self._tended_leader()
            return bool(leader and leader.logs("paused")) and not leftovers(self._plane)

        with suppress(TimeoutError):
            wait_for(is_clean, seconds=_SETTLE_SECONDS)
        return leftovers(self._plane)

    def _audit_records(self) -> list[Json]:
        """Through `rescheduler audit`, as an operator would read them."""
        command = [sys.executable, "-m", "rescheduler", "audit", "-", "--output=json"]
        done = subprocess.run(command, input=self.log(), stdout=subprocess.PIPE, text=True, check=True)
        return list(json.loads(done.stdout)["records"])

    def _outages(self, records: list[Json]) -> list[Outage]:
        """Return those that an eviction or a crash began, but for the workloads that the soak itself takes away."""
        lasting = self._readiness.records("default/")
        lasting.pop(f"Deployment default/{LATECOMER}", None)
        found = outages(lasting, said_to_go_down(records))
        return [each for each in found if each.by_a_crash or has_condition(each.last_pod, "DisruptionTarget")]

    def _uncharged(self) -> list[str]:
        """Return a problem if more pods were evicted than the ledger was charged for."""
        if time.monotonic() - self._began > _LEDGERS_MEMORY_SECONDS:
            return []
        charged = sum(minute["count"] for minute in json.loads(self._ledger() or "{}").get("spent", []))
        evicted = sum(has_condition(pod, "DisruptionTarget") for pod in self._plane.removed)
        return [f"{evicted} pods were evicted, and the cap was charged for {charged}"] if charged < evicted else []
