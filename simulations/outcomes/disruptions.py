"""Which pods were evicted or preempted, and which of them a rescue answers for."""

from dataclasses import dataclass

from simulations.objects import Json
from simulations.outcomes.state import State
from simulations.outcomes.workloads import Workload
from simulations.safety import key_of

EVICTED, PREEMPTED = "EvictionByEvictionAPI", "PreemptionByScheduler"


@dataclass(frozen=True)
class Disruption:
    pod: Json
    workload: Workload
    preemptor: str | None  # the name of the pod that it was preempted for; None if it was evicted
    began_with: str  # the UID of the first pod in its chain of losses, which is its own if it was evicted
    is_ours: bool

    @property
    def uid(self) -> str:
        return str(self.pod["metadata"]["uid"])

    @property
    def siblings(self) -> str:
        return siblings_of(self.pod["metadata"]["name"], self.workload)

    def __str__(self) -> str:
        return f"{key_of(self.pod)} was " + (f"preempted for {self.preemptor}" if self.preemptor else "evicted")


def siblings_of(pod_name: str, workload: Workload) -> str:
    """Return a name for the pods that can stand for each other: a workload's, or one ordinal's of a StatefulSet."""
    return pod_name if workload.kind == "StatefulSet" else workload.name


def disruption_reason(pod: Json) -> str | None:
    conditions = pod["status"].get("conditions", [])
    return next((each["reason"] for each in conditions if each["type"] == "DisruptionTarget"), None)


def preemptors(state: State) -> dict[str, str]:
    """Return, by each preempted pod's UID, the name of the pod that the scheduler's Event says it made way for."""
    events = (each for each in state.of_kind("Event") if each["reason"] == "Preempted")
    return {event["involvedObject"]["uid"]: event["related"]["name"] for event in events}


def disruptions(state: State) -> list[Disruption]:
    """Return the evictions and preemptions in order.

    Every eviction is ours. A preemption is ours if it was for the replacement of a pod whose loss was ours. Nothing
    links a replacement to the pod that it replaces, so that is taken to be the sibling that was lost last.
    """
    found: list[Disruption] = []
    last_loss: dict[str, Disruption] = {}
    scenario, preemptor_of = state.scenario, preemptors(state)
    for pod in state.removed:
        workload, reason = scenario.workload_of(pod["metadata"]["name"]), disruption_reason(pod)
        uid = pod["metadata"]["uid"]
        if reason == EVICTED:
            found.append(Disruption(pod, workload, None, uid, is_ours=True))
        elif reason == PREEMPTED and (preemptor := preemptor_of.get(uid)):
            its_workload = scenario.workload_of(preemptor)
            cause = None if its_workload.critical else last_loss.get(siblings_of(preemptor, its_workload))
            began_with, is_ours = (cause.began_with, cause.is_ours) if cause else (uid, False)
            found.append(Disruption(pod, workload, preemptor, began_with, is_ours))
        else:
            continue
        last_loss[found[-1].siblings] = found[-1]
    return found
