"""A model of Kubernetes: controllers, the scheduler, kubelets and budgets, each a little late."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import count
from random import Random

from rescheduler.core.index.cluster import Cluster, Value
from rescheduler.core.model.budgets import Budget
from rescheduler.core.model.frozen import FrozenMap
from rescheduler.core.model.nodes import HOSTNAME, Node, Taint, Toleration
from rescheduler.core.model.pods import Owner, Pod, PodSpec, Trouble
from rescheduler.core.model.selectors import Selector
from rescheduler.core.model.workloads import ROLLING_OUT, Workload
from rescheduler.core.scheduler.filters.node_unschedulable import CORDON
from simulations.executor.clock import Clock, Task
from simulations.executor.scenario import App, Scenario, Start
from simulations.executor.scheduler import best_nodes

_AMPLE_CPU = 10_000
_LONGEST_RETRY = 5.0  # of a pod that found no node
_REFUSALS_PER_APP = 30  # a real controller goes on for ever, ever more slowly

Change = tuple[type[Value], str, Value | None]


@dataclass
class Running:
    """One app, as its controllers keep it."""

    app: App
    size: int
    is_raised: bool = False  # its size counts a spare
    is_rolling: bool = False
    old_size: int = 0  # during a rollout, of the ReplicaSet that is going
    revision: int = 1
    pods: dict[str, Pod] = field(default_factory=dict)  # by UID
    disturbed_at: float = 0.0  # when it last lost a pod, or changed its size, through no doing of the drain
    refused: int = 0
    bound: int = 0  # how many of its pods the scheduler has placed
    proven: set[str] = field(default_factory=set)  # UIDs of the pods that have been Ready for minReadySeconds

    @property
    def live(self) -> list[Pod]:
        return [pod for pod in self.pods.values() if not pod.terminating]

    @property
    def ready(self) -> int:
        return sum(pod.ready for pod in self.live)

    @property
    def available(self) -> list[Pod]:
        return [pod for pod in self.live if pod.ready and pod.uid in self.proven]


def _node(name: str, cpu: int) -> Node:
    return Node(name, FrozenMap({"cpu": cpu, "pods": 110}), FrozenMap({HOSTNAME: name}))


class ModelCluster:
    """`values` is the truth. Every change to it goes to `on_change`, from which a watch is made."""

    def __init__(self, scenario: Scenario, clock: Clock, dice: Random) -> None:
        self.values: dict[tuple[type[Value], str], Value] = {}
        self.on_change: Callable[[Change], None] = lambda _: None
        self.apps = {app.name: Running(app, len(app.homes)) for app in scenario.apps}
        self.nodes = {
            name: _node(name, scenario.capacities.get(name, _AMPLE_CPU))
            for name in (*scenario.drained, *scenario.starts)
        }
        self.left_at: dict[tuple[str, str | None], float] = {}  # by a pod's UID and its node, or None for the queue
        self._starts, self._clock, self._dice, self._serial = scenario.starts, clock, dice, count()
        self._is_scored = scenario.is_scored
        self._syncing: set[str] = set()
        for node in self.nodes.values():
            self._set(Node, node.name, node)
        for running in self.apps.values():
            for index, home in enumerate(running.app.homes):
                pod = replace(self._new_pod(running, 1, index), created=1000.0)
                if home:
                    pod = replace(pod, node=home, ready=True, started=True)
                    running.proven.add(pod.uid)
                else:
                    pod = replace(pod, unschedulable_since=pod.created)
                    clock.start(self._life_of(pod))
                running.pods[pod.uid] = self.values[Pod, pod.uid] = pod
            self._publish(running)

    def snapshot(self) -> Cluster:
        return Cluster(self.values.values())

    def app_of(self, pod: Pod) -> Running:
        return self.apps[pod.labels["app"]]

    def current(self, pod: Pod) -> Pod | None:
        return self.app_of(pod).pods.get(pod.uid)

    def hold(self, name: str, taint: Taint | None) -> None:
        """Make this the only taint of a node that is not drained."""
        if name in self.nodes:
            self.nodes[name] = replace(self.nodes[name], taints=(taint,) if taint else ())
            self._set(Node, name, self.nodes[name])

    def tolerate(self, pod: Pod, taint: Taint) -> None:
        tolerations = (*pod.spec.tolerations, Toleration(taint.key, taint.value, taint.effect))
        self._put(replace(pod, spec=replace(pod.spec, tolerations=tolerations)))

    def cordon(self, name: str) -> None:
        if name in self.nodes:
            self.nodes[name] = replace(self.nodes[name], cordoned=True, taints=(CORDON,))
            self._set(Node, name, self.nodes[name])

    def delete_node(self, name: str) -> None:
        """Its pods stay Ready in the API until they are collected, 40 s later."""
        if self.nodes.pop(name, None):
            self._set(Node, name, None)
            for running in self.apps.values():
                running.disturbed_at = self._clock.now + 40
                for pod in [each for each in running.pods.values() if each.node == name]:
                    self._clock.after(40, partial(self._remove, pod))

    def scale(self, running: Running, size: int) -> None:
        running.size = size
        self._publish(running)
        self._sync_soon(running)

    def roll(self, running: Running) -> None:
        """Begin a Deployment's rollout, with a surge of one and no pod unavailable."""
        if not (running.is_rolling or running.app.is_stateful):
            running.is_rolling, running.old_size, running.revision = True, running.size, running.revision + 1
            self.scale(running, running.size)

    def allowed_disruptions(self, running: Running) -> int | None:
        limit = running.app.may_be_unavailable
        return None if limit is None else max(0, running.ready - self._floor(running))

    def delete(self, pod: Pod) -> None:
        """Begin to terminate the pod."""
        self.left_at.setdefault((pod.uid, pod.node), self._clock.now)
        self._put(replace(pod, deletion_deadline=self._clock.now + 30))
        if pod.node is None or pod.node in self.nodes:
            self._clock.after(self._dice.choice((0.3, 4.0)) if pod.node else 0, partial(self._remove, pod))

    def _floor(self, running: Running) -> int:
        """A budget that allows nothing is a `minAvailable` of its own size, so that a spare satisfies it."""
        limit = running.app.may_be_unavailable
        return running.size - limit if limit else running.size - running.is_raised

    def _set(self, kind: type[Value], key: str, value: Value | None) -> None:
        if self.values.get((kind, key)) != value:
            if value is None:
                del self.values[kind, key]
            else:
                self.values[kind, key] = value
            self.on_change((kind, key, value))

    def _put(self, pod: Pod) -> None:
        self.app_of(pod).pods[pod.uid] = pod
        self._set(Pod, pod.uid, pod)
        self._sync_soon(self.app_of(pod))

    def _remove(self, pod: Pod) -> None:
        if self.app_of(pod).pods.pop(pod.uid, None):
            self._set(Pod, pod.uid, None)
            self._sync_soon(self.app_of(pod))

    def _sync_soon(self, running: Running) -> None:
        if running.app.name not in self._syncing:
            self._syncing.add(running.app.name)
            self._clock.after(self._dice.uniform(0.01, 0.5), partial(self._sync, running))

    def _sync(self, running: Running) -> None:
        self._syncing.remove(running.app.name)
        if running.app.is_stateful:
            self._sync_stateful_set(running)
        else:
            self._sync_deployment(running)
        self._publish(running)

    def _sync_stateful_set(self, running: Running) -> None:
        by_ordinal = {pod.ordinal: pod for pod in running.pods.values()}
        for ordinal in range(running.size):
            if (pod := by_ordinal.get(ordinal)) is None:
                self._create(running, 1, ordinal)
            if pod not in running.available:
                return
        for pod in (each for each in running.live if (each.ordinal or 0) >= running.size):
            running.disturbed_at = max(running.disturbed_at, self._clock.now)
            self.delete(pod)

    def _sync_deployment(self, running: Running) -> None:
        if running.is_rolling:
            new_ready = sum(pod in running.available for pod in self._pods_of(running, running.revision))
            running.old_size = min(running.old_size, max(0, running.size - new_ready))
            running.disturbed_at = max(running.disturbed_at, self._clock.now)
        for revision, size in self._sizes(running).items():
            pods = sorted(self._pods_of(running, revision), key=lambda pod: (not pod.ready, pod.created))
            for _ in range(size - len(pods)):
                self._create(running, revision, 0)
            for pod in pods[size:]:
                self.delete(pod)
        running.is_rolling &= running.old_size > 0

    def _pods_of(self, running: Running, revision: int) -> list[Pod]:
        return [pod for pod in running.live if pod.owner and pod.owner.uid == f"{running.app.name}-{revision}"]

    def _sizes(self, running: Running) -> dict[int, int]:
        """Return the size of each of a Deployment's ReplicaSets, by its revision."""
        new_size = min(running.size, running.size + 1 - running.old_size)
        return {running.revision - 1: running.old_size, running.revision: max(0, new_size)}

    def _publish(self, running: Running) -> None:
        """Write the app's workloads and budget as their controllers would."""
        app, name = running.app, running.app.name
        top = Workload("apps/v1", "Deployment", "shop", name, name, replicas=running.size, min_ready=app.min_ready)
        if app.is_stateful:
            self._set(Workload, name, replace(top, kind="StatefulSet", ordered=True))
        else:
            top = replace(top, allows_surge=app.allows_surge)
            self._set(Workload, name, replace(top, surge_obstacle=ROLLING_OUT) if running.is_rolling else top)
            for revision, size in self._sizes(running).items():
                uid, owner = f"{name}-{revision}", Owner("apps/v1", "Deployment", name, name)
                self._set(Workload, uid, Workload("apps/v1", "ReplicaSet", "shop", uid, uid, owner, replicas=size))
        if (allowed := self.allowed_disruptions(running)) is not None:
            status = allowed, running.ready, self._floor(running), running.size
            limit = app.may_be_unavailable or None
            budget = Budget("shop", name, Selector.of({"app": name}), *status, max_unavailable=limit)
            self._set(Budget, budget.key, budget)

    def _new_pod(self, running: Running, revision: int, ordinal: int) -> Pod:
        app, serial = running.app.name, next(self._serial)
        if running.app.is_stateful:
            owner, name = Owner("apps/v1", "StatefulSet", app, app), f"{app}-{ordinal}"
        else:
            owner, name = Owner("apps/v1", "ReplicaSet", f"{app}-{revision}", f"{app}-{revision}"), f"{app}-x{serial}"
        created = float(int(self._clock.now))
        labels = FrozenMap({"app": app})
        spec = PodSpec(FrozenMap({"cpu": running.app.cpu, "pods": 1}), priority=running.app.priority)
        return Pod(
            f"uid-{serial}", "shop", name, spec, labels, owner=owner, created=created, started=False, ready=False
        )

    def _create(self, running: Running, revision: int, ordinal: int) -> None:
        if running.refused < _REFUSALS_PER_APP:
            self._put(pod := self._new_pod(running, revision, ordinal))
            self._clock.start(self._life_of(pod))

    def _prove(self, pod: Pod) -> None:
        """Make the pod Available, if it is still Ready."""
        running = self.app_of(pod)
        if (current := running.pods.get(pod.uid)) and current.ready:
            running.proven.add(pod.uid)
            self._sync_soon(running)

    def _find_a_node(self, pod: Pod) -> Task[str]:
        """Try until a node takes the pod. One that is deleted meanwhile may get any, and is not bound."""
        while True:
            current, pods = self.current(pod), (each for app in self.apps.values() for each in app.pods.values())
            if current is None or current.terminating:
                return self._dice.choice([name for name, each in self.nodes.items() if not each.cordoned])
            if names := best_nodes(current, self.nodes, pods, is_scored=self._is_scored):
                self.left_at[pod.uid, None] = self._clock.now
                self.app_of(pod).bound += 1
                return self._dice.choice(names)
            if current.unschedulable_since is None:
                self._put(replace(current, unschedulable_since=self._clock.now))
            yield self._dice.uniform(0.1, _LONGEST_RETRY)

    def _life_of(self, pod: Pod) -> Task[None]:
        """Schedule the pod, and start it as its node does."""
        running, dice = self.app_of(pod), self._dice

        def become(*, ready: bool = False, waiting: str | None = None, node: str | None = None) -> bool:
            current = running.pods.get(pod.uid)
            if current is None or current.terminating:
                return False
            trouble = None if ready else Trouble(self._clock.now, waiting)
            current = replace(current, ready=ready, ready_since=self._clock.now if ready else 0.0, trouble=trouble)
            self._put(replace(current, node=node or current.node, started=not node, unschedulable_since=None))
            if ready:
                self._clock.after(running.app.min_ready, partial(self._prove, pod))
            return True

        yield dice.uniform(0.01, 0.5)
        node = yield from self._find_a_node(pod)
        become(node=node)
        start = self._starts.get(node, Start.QUICKLY)
        yield dice.uniform(5, 40) if start is Start.SLOWLY else dice.uniform(0.2, 2)
        if start is Start.REFUSED:
            running.refused += 1
            self._remove(pod)
            return
        become(
            ready=start in (Start.QUICKLY, Start.SLOWLY, Start.READY_THEN_CRASH),
            waiting="ImagePullBackOff" if start is Start.NO_IMAGE else None,
        )
        for backoff in (10, 20, 40, 80, 160, 300) if start in (Start.CRASH_LOOP, Start.READY_THEN_CRASH) else ():
            yield 3
            if pod.uid in running.pods and running.pods[pod.uid] in running.available:
                running.disturbed_at = max(running.disturbed_at, self._clock.now)
            if not become(waiting="CrashLoopBackOff"):
                return
            yield backoff
            become()
