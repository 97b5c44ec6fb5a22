"""A small cluster, a command to run on it, and what goes wrong meanwhile, all from one seed."""

from dataclasses import dataclass, field
from enum import Enum, auto
from random import Random

from rescheduler.schema.settings.drain import DrainSettings

WANTING, RIVAL = "new", "rival"  # the apps of the pod that `make-room` is to place, and of one that comes unasked


class Start(Enum):
    """How pods start on a node."""

    QUICKLY = auto()
    SLOWLY = auto()
    NEVER_READY = auto()
    NO_IMAGE = auto()
    CRASH_LOOP = auto()
    READY_THEN_CRASH = auto()
    REFUSED = auto()  # by the kubelet


class Mishap(Enum):
    """What someone else does during the drain."""

    SCALE_DOWN = auto()
    SCALE_UP = auto()
    ROLLOUT = auto()
    POD_DELETED = auto()
    NODE_DELETED = auto()
    SHORT_OUTAGE = auto()
    LONG_OUTAGE = auto()


@dataclass(frozen=True)
class App:
    name: str
    homes: tuple[str | None, ...]  # a node for each pod. None: it is pending
    is_stateful: bool
    may_be_unavailable: int | None  # by its budget. None: it has none
    allows_surge: bool
    min_ready: int  # minReadySeconds
    cpu: int = 100
    priority: int = 0


@dataclass(frozen=True)
class Scenario:
    drained: tuple[str, ...]  # none: the command is `make-room`
    starts: dict[str, Start]  # by each other node
    apps: tuple[App, ...]
    longest_lag: float  # of a request, a reply or a watch event
    trouble_rate: float  # the share of requests that fail, or whose reply is lost
    mishaps: tuple[tuple[float, Mishap], ...]  # each with its time
    cuts: tuple[tuple[int, bool], ...]  # for each run but the last: the step at which it ends, and whether by kill -9
    max_parallel: int  # the flags, where 0 is no limit
    start_timeout: float
    timeout: float  # of the first run only
    capacities: dict[str, int] = field(default_factory=dict)  # CPU by node, if room is short. A drain then rearranges
    is_scored: bool = False  # the scheduler prefers empty nodes, as forecasts assume. Otherwise it takes any
    rival_at: float | None = None  # when its pod is made
    withdrawn_at: float | None = None  # when someone deletes a pod that room is being made for
    refusal_rate: float = 0.0  # the share of tolerations that admission refuses

    @property
    def are_nodes_sound(self) -> bool:
        return all(each in (Start.QUICKLY, Start.SLOWLY) for each in self.starts.values())

    @property
    def is_calm(self) -> bool:
        """True if nobody else does anything."""
        return not self.mishaps and self.rival_at is None and self.withdrawn_at is None

    @property
    def must_finish(self) -> bool:
        """True if nothing goes wrong that a drain should not get past."""
        fatal = {Mishap.NODE_DELETED, Mishap.LONG_OUTAGE}
        if self.capacities:  # a pod that no forecast has placed may take room for good
            fatal |= {Mishap.SCALE_UP, Mishap.ROLLOUT, Mishap.POD_DELETED}
            if not self.is_scored or self.rival_at or self.withdrawn_at:
                return False
        return self.are_nodes_sound and fatal.isdisjoint(what for _, what in self.mishaps)


def draw_roomy(dice: Random) -> Scenario:
    """Return a drain of a cluster in which any pod fits anywhere."""
    drained = ("a", "b", "e")[: dice.choice((1, 2, 2, 3))]
    starts = {name: dice.choices(list(Start), (8, 8, 1, 1, 1, 1, 1))[0] for name in ("c", "d")[: dice.randint(1, 2)]}
    apps = []
    for name in ("web", "api")[: dice.randint(1, 2)]:
        others = dice.choices([*drained, *drained, *starts], k=dice.randint(0, 2))
        is_stateful, allows_surge = dice.random() < 0.25, dice.random() < 0.4
        budgets = [None, None, 1] + [0] * (allows_surge and not is_stateful)
        homes, min_ready = (dice.choice(drained), *others), dice.choice((0, 0, 10))
        apps.append(App(name, homes, is_stateful, dice.choice(budgets), allows_surge, min_ready))
    return Scenario(
        drained,
        starts,
        tuple(apps),
        longest_lag=dice.choice((0.05, 0.5, 3.0)),
        trouble_rate=dice.choice((0.0, 0.0, 0.3)),
        mishaps=tuple((dice.uniform(0, 15), dice.choice(list(Mishap))) for _ in range(dice.choice((0, 1, 1, 2)))),
        cuts=tuple((dice.randint(1, 15), dice.random() < 0.6) for _ in range(dice.choice((0, 0, 1, 2)))),
        max_parallel=dice.choice((0, 0, 1, 2)),
        start_timeout=dice.choice((60.0, 60.0, DrainSettings().start_timeout)),
        timeout=dice.choice((0.0, 0.0, 0.0, 30.0)),
    )
