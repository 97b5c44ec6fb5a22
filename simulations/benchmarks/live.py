"""Beside kube-scheduler's own preemption: the same cluster and the same pods, on a real control plane."""

import queue
import statistics
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import NamedTuple

from simulations.benchmarks.fleet import App, Fleet, Recipe
from simulations.benchmarks.measure import resident_mebibytes, show, show_against
from simulations.control_plane import ControlPlane
from simulations.objects import GENTLE_CLASS, Json
from simulations.product import Rescheduler
from simulations.waiting import wait_for

_NODES, _ONE_BY_ONE, _BURST = 500, 50, 100
_UNCAPPED = "--max-evictions-per-hour=1000000"
_PENDING = "status.phase=Pending"


class Score(NamedTuple):
    to_evict: float  # medians, in milliseconds
    to_bind: float
    mebibytes: float
    harm: str


class Arena:
    """A filled cluster in which every victim is replaced at once, as a ReplicaSet would do."""

    def __init__(self, plane: ControlPlane, fleet: Fleet, workers: ThreadPoolExecutor) -> None:
        self.plane, self.fleet, self._workers = plane, fleet, workers
        self.evictions: list[tuple[float, App]] = []
        self.is_over = threading.Event()
        self._bound: queue.Queue[float] = queue.Queue()
        self._apps = {app.name: app for app in fleet.replicas}
        plane.create(*fleet.surroundings())
        list(workers.map(plane.create, fleet.running_pods()))
        self._settle(lambda: not plane.items("Pod", fields=_PENDING))
        self._settle(lambda: all(map(_counts_every_pod, plane.items("PodDisruptionBudget"))))
        plane.kubelet.on_removal = self._replace
        threading.Thread(target=self._follow_bindings, daemon=True).start()

    @staticmethod
    def _settle(condition: Callable[[], bool]) -> None:
        def after_a_pause() -> bool:
            time.sleep(2)
            return condition()

        wait_for(after_a_pause, "the cluster to settle", seconds=600)

    def _replace(self, victim: Json) -> None:
        app = self._apps[victim["metadata"]["labels"]["app"]]
        self.evictions.append((time.monotonic(), app))
        self._workers.submit(self.plane.create, self.fleet.pod(app, victim["metadata"]["name"] + "x"))

    def _follow_bindings(self) -> None:
        """The API server ends a watch that lags, so this starts again, and passes over the pods that it has seen."""
        path, seen = "/api/v1/namespaces/kube-system/pods", set()
        while not self.is_over.is_set():
            for event in self.plane.watch(path, fieldSelector="spec.nodeName!=", resourceVersion="0"):
                if event["type"] == "ADDED" and (name := event["object"]["metadata"]["name"]) not in seen:
                    seen.add(name)
                    self._bound.put(time.monotonic())
            self.is_over.wait(0.05)

    def next_binding(self, seconds: float) -> float:
        try:
            return self._bound.get(timeout=seconds)
        except queue.Empty:
            unbound = len(self.plane.items("Pod", "kube-system", fields="spec.nodeName="))
            logs = "".join(path.read_text()[-3000:] for path in self.plane.folder.glob("rescheduler*.log"))
            raise TimeoutError(f"no binding was seen, and {unbound} critical pods are unbound\n{logs}") from None

    def one_by_one(self, priority_class: str, pid: int) -> Score:
        to_evict, to_bind = [], []
        for app in self.fleet.critical:
            earlier, began = len(self.evictions), time.monotonic()
            self.plane.create(self.fleet.pod(app._replace(priority_class=priority_class), app.name))
            bound = self.next_binding(60)
            if self.evictions[earlier:]:
                to_evict.append(1000 * (self.evictions[earlier][0] - began))
                to_bind.append(1000 * (bound - began))
            time.sleep(0.5)
        return Score(
            statistics.median(to_evict), statistics.median(to_bind), resident_mebibytes(pid, peak=True), self.harm()
        )

    def all_at_once(self, priority_class: str) -> tuple[float, str]:
        """Return the seconds until the last pod is bound, and the harm in words."""
        began, apps = time.monotonic(), self.fleet.critical
        self.plane.create(*(self.fleet.pod(app._replace(priority_class=priority_class), app.name) for app in apps))
        last, harm = max(self.next_binding(300) for _ in apps), self.harm()
        return last - began, harm

    def _stranded(self) -> int:
        return len(self.plane.items("Pod", fields=_PENDING))

    def harm(self) -> str:
        time.sleep(5)
        stranded = self._stranded()
        statuses = [budget["status"] for budget in self.plane.items("PodDisruptionBudget")]
        broken = sum(status["currentHealthy"] < status["desiredHealthy"] for status in statuses)
        higher = sum(app.priority_class != "batch" for _, app in self.evictions)
        evicted = f"{len(self.evictions)} evicted, {higher} above the lowest priority"
        return f"{evicted}, {stranded} stranded, {broken} budgets broken"


def _counts_every_pod(budget: Json) -> bool:
    status = budget["status"]
    return bool(status.get("observedGeneration")) and status["currentHealthy"] == status["expectedPods"]


@contextmanager
def _arena(critical: int) -> Iterator[Arena]:
    # The pods' owners do not exist, and the garbage collector would delete them for that.
    with ControlPlane(extra_controllers=("-garbagecollector",)) as plane, ThreadPoolExecutor(4) as workers:
        arena = Arena(plane, Fleet(Recipe(_NODES, critical)), workers)
        try:
            yield arena
        finally:
            arena.is_over.set()


def _with_controller(*flags: str) -> Score:
    with _arena(_ONE_BY_ONE) as arena, Rescheduler(arena.plane, _UNCAPPED, *flags) as controller:
        return arena.one_by_one(GENTLE_CLASS, controller.process.pid)


def beside_the_scheduler() -> None:
    with _arena(_ONE_BY_ONE) as arena:
        theirs = arena.one_by_one("system-cluster-critical", arena.plane.scheduler_pid)
    ours, fewest = _with_controller(), _with_controller("--prefer=fewest")
    for who, score in ("kube-scheduler", theirs), ("rescheduler", ours), ("rescheduler --prefer=fewest", fewest):
        show(who, f"{score.harm}; {score.to_evict:.0f} ms, {score.to_bind:.0f} ms, {score.mebibytes:.0f} MiB")
    for what, unit, target, one, other in (
        ("median time to first eviction", "ms", 1.3, ours.to_evict, theirs.to_evict),
        ("median time to bind", "ms", 1.05, ours.to_bind, theirs.to_bind),
        ("peak memory", "MiB", 0.5, ours.mebibytes, theirs.mebibytes),
    ):
        show_against(what, one / other, target, "x", f"{one:.0f} against {other:.0f} {unit}")


def burst() -> None:
    with _arena(_BURST) as arena:
        their_time, their_harm = arena.all_at_once("system-cluster-critical")
    show("kube-scheduler", f"{their_harm}; {their_time:.1f} s")
    for prefer, target in ("landing", 2.5), ("fewest", 1.3):
        with _arena(_BURST) as arena, Rescheduler(arena.plane, _UNCAPPED, f"--prefer={prefer}"):
            seconds, harm = arena.all_at_once(GENTLE_CLASS)
        detail = f"{seconds:.1f} s; {harm}"
        show_against(
            f"{_BURST} at once, --prefer={prefer}, until the last is bound", seconds / their_time, target, "x", detail
        )
