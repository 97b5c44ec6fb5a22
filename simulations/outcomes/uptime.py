"""What rescues did to the workloads' Ready pods, by the API server's watch."""

from collections.abc import Iterator, Mapping

from simulations.outages import Outage, follows_a_crash, hasty_removals, outages, said_to_go_down
from simulations.outcomes.disruptions import Disruption, disruptions
from simulations.outcomes.state import State
from simulations.readiness import Record


class Uptime:
    """One scenario's. Only a loss that was ours counts against us."""

    def __init__(self, state: State, records: Mapping[str, Record]) -> None:
        self._scenario, self._records = state.scenario, records
        self._ours = {each.uid: each for each in disruptions(state) if each.is_ours}
        self._foretold = said_to_go_down(state.records, {uid: each.began_with for uid, each in self._ours.items()})

    def outages(self) -> list[Outage]:
        """Return those that a rescue or a crash began."""
        found = outages(self._records, self._foretold)
        return [each for each in found if each.by_a_crash or each.last_pod["metadata"]["uid"] in self._ours]

    def untold(self) -> Iterator[str]:
        for each in self.outages():
            if not (each.was_foretold or each.by_a_crash):
                yield f"{self._ours[each.last_pod['metadata']['uid']]}, and {each}"

    def hasty(self) -> Iterator[str]:
        """Yield the evictions that left a workload with only pods that were not Available yet."""
        for name, record in self._records.items():
            for pod in hasty_removals(record, self._scenario.workload_of(name.rpartition("/")[2]).min_ready):
                loss = self._ours.get(pod["metadata"]["uid"])
                if loss and not loss.preemptor and not self._foretold(name, pod):
                    yield f"{loss}, and no other pod was Available"

    def out_of_turn(self) -> Iterator[str]:
        """Yield the losses of a Ready pod whose ordered StatefulSet had one away already."""
        for record in self._records.values():
            for change in record.changes:
                loss, is_removal = self._ours.get(change.uid), not (change.is_gain or follows_a_crash(change, record))
                if loss and is_removal and (away := _away(loss, len(change.ready))) > 1:
                    yield f"{loss}, which left {away} pods of its ordered StatefulSet away"


def _away(loss: Disruption, ready: int) -> int:
    return len(loss.workload.millicores) - ready if loss.workload.is_ordered else 0
