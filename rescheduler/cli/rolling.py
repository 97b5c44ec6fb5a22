"""A rolling run: wave by wave, empty the nodes, run the user's command for each, and wait until all is well again."""

from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from rescheduler.analysis.drain.forecast import DrainForecast
from rescheduler.cli import console
from rescheduler.cli.draining import Draining, Emptied
from rescheduler.cli.moving import tell_of_wait
from rescheduler.cli.subjects import no_node_matches
from rescheduler.core.drain.roll import RollStage
from rescheduler.core.model.wording import counted, some_of
from rescheduler.drain import roll
from rescheduler.drain.journal import INTERRUPTED
from rescheduler.drain.order import Progress
from rescheduler.errors import Failure
from rescheduler.schema.stored.base import format_time


@dataclass
class Rolled:
    """What came of a rolling run."""

    nodes: Sequence[str]
    done: list[str] = field(default_factory=list)  # also by an earlier run
    forecast: DrainForecast | None = None  # for the nodes that were left when it began
    waves: list[Emptied] = field(default_factory=list)
    stopped_because: str | None = None
    was_interrupted: bool = False
    can_carry_on: bool = False  # the nodes have annotations from which the same command would resume

    @property
    def left(self) -> list[str]:
        return [name for name in self.nodes if name not in self.done]


class Rolling:
    def __init__(self, draining: Draining, nodes: Sequence[str], command: roll.Command) -> None:
        self._draining, self._command, self._result = draining, command, Rolled(nodes)
        self._has_written = False

    def run(self, on_forecast: Callable[[DrainForecast], None]) -> Rolled:
        """Roll the nodes, and return how that ended. A `Failure` is raised only if nothing has changed yet."""
        result = self._result
        try:
            self._carry_on()
            self._roll(on_forecast)
        except KeyboardInterrupt:
            result.stopped_because, result.was_interrupted = INTERRUPTED, True
        except Failure as error:
            if not self._has_written:
                raise
            result.stopped_because = str(error)
        return result

    def _carry_on(self) -> None:
        """Count the nodes that the same command has finished, and bring back those for which it has only just run."""
        draining, result = self._draining, self._result
        result.nodes, found = draining.run(roll.where_it_stands(draining.order(result.nodes), self._command))
        if not result.nodes:
            raise no_node_matches(self._command.selector or "")
        ours = {name: each for name, each in found.items() if each.command == self._command.digest}
        if other := sorted(found.keys() - ours.keys()):
            console.warn(
                f"a run with another command or selector did not finish; this one runs for {some_of(other)} too"
            )
        if not ours:
            return
        result.can_carry_on = True
        is_all_done = any(each.stage is RollStage.ALL_DONE for each in ours.values())
        result.done = [
            name for name in result.nodes if is_all_done or (name in ours and ours[name].stage is RollStage.DONE)
        ]
        began = format_time(min(each.began for each in ours.values()))
        console.notice("carrying on", f"the run of {began}, with {self._tally()}; --undo would start afresh")
        if ran := [name for name in result.left if name in ours and ours[name].stage is RollStage.RAN]:
            self._restart(ran)
            draining.refresh()

    def _roll(self, on_forecast: Callable[[DrainForecast], None]) -> None:
        draining, result = self._draining, self._result
        if result.left:
            forecast = result.forecast = draining.forecast(result.left, replacing=True)
            if forecast.blocked and not draining.settings.skip_blocked:
                on_forecast(forecast)
                result.stopped_because = f"{counted(len(forecast.blocked), 'node')} cannot be emptied"
                return
            draining.run(roll.check_rights(draining.order(result.left, forecast)))
            on_forecast(forecast)
            draining.start_the_clock()
            waves = deque(forecast.waves)
            while waves:
                if not self._emptied(wave := waves.popleft()):
                    waves.extendleft((name,) for name in reversed(wave))
                    continue
                self._restart(wave)
        if result.left:
            result.stopped_because = f"it skipped {some_of(result.left)}, as blocked"
        draining.run(roll.finish(draining.order(result.nodes)))
        result.can_carry_on = False

    def _emptied(self, wave: Sequence[str]) -> bool:
        """Drain a wave by a fresh forecast. Return False if its nodes can no longer go together."""
        draining = self._draining
        draining.refresh()

        def on_forecast(forecast: DrainForecast) -> None:
            draining.run(roll.begin(draining.order(wave), self._command))
            self._has_written = self._result.can_carry_on = True

        outcome = draining.empty(wave, on_forecast)
        self._result.waves.append(outcome)
        if outcome.was_interrupted:
            raise KeyboardInterrupt
        if outcome.succeeded or (wave[1:] and outcome.result is None and outcome.scale_up is None):
            return outcome.succeeded
        self._has_written = True
        raise Failure(f"{some_of(wave)} could not be emptied")

    def _restart(self, nodes: Sequence[str]) -> None:
        self._has_written, order = True, self._draining.order(nodes)
        self._draining.run(roll.restart(order, self._command.text, Progress(waiting=tell_of_wait), self._on_done))

    def _on_done(self, name: str, is_cordoned: bool) -> None:
        self._result.done.append(name)
        with suppress(OSError):  # whoever read the output may have gone
            console.notice("back", f"{name}; {self._tally()}")
            if is_cordoned:
                console.warn(f"{name} stays cordoned, since that cordon is not ours")

    def _tally(self) -> str:
        return f"{len(self._result.done)} of {counted(len(self._result.nodes), 'node')} done"
