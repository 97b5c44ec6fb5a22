"""Seeded starts for the long runs: every pod takes its time, and some fail."""

from collections import Counter

from simulations.agreement.dice import Dice
from simulations.control_plane import starts
from simulations.control_plane.starts import Start
from simulations.objects import Json

USUAL_SECONDS = 4.0  # the longest that three starts in four take
SLOWEST_SECONDS = 25.0  # of the others, in a full run
_STUCK = (starts.NEVER_READY, starts.NO_IMAGE)
_CRASHING = (starts.crash_loop(2), starts.crash_loop(3, ready=True))


class UnkindStarts:
    """A rule for `Kubelet.start_rules`, for the namespaces that have this prefix.

    The seed fixes the start of each app's first new pod, its second and so on, however the apps interleave.
    """

    def __init__(
        self, seed: int, failure_rate: float, namespace_prefix: str = "", slowest: float = USUAL_SECONDS
    ) -> None:
        self._seed, self._failure_rate, self._prefix, self._slowest = seed, failure_rate, namespace_prefix, slowest
        self._started: Counter[str] = Counter()

    def __call__(self, pod: Json) -> Start | None:
        metadata = pod["metadata"]
        if not metadata["namespace"].startswith(self._prefix):
            return None
        app = f"{metadata['namespace']}/{metadata['labels']['app']}"
        self._started[app] += 1
        dice = Dice(f"{self._seed} {app} {self._started[app]}")
        if not dice.chance(self._failure_rate):
            usual, long = dice.uniform(0.2, USUAL_SECONDS), dice.uniform(0.2, self._slowest)
            return starts.slow(min(dice.pick(usual, usual, usual, long), self._slowest))
        # A crash would use up a retry of a Job, and a run could then not tell who made the Job fail.
        may_crash = pod["spec"]["restartPolicy"] != "Never"
        return dice.choice(_STUCK + _CRASHING if may_crash else _STUCK)
