"""Runs one namespace's queries within the server's limits, and keeps what the server warned of."""

from array import array
from collections.abc import AsyncIterator
from math import ceil, inf

from rescheduler.rightsize.prometheus import Prometheus, QueryReply, Result, TooHeavy
from rescheduler.rightsize.queries import SUBQUERY_STEP
from rescheduler.sizing.usage import INTERVAL, INVALID, MISSING, Term

_INTERVALS = Term.LONG.intervals
_MOST_SAMPLES = 5_000_000  # a tenth of Prometheus's default limit, which all of its users share
_FEWEST_INTERVALS = 8


class Reader:
    def __init__(self, prometheus: Prometheus, at: int) -> None:
        self._prometheus = prometheus
        self._at = at
        self._first = at - (_INTERVALS - 1) * INTERVAL
        self._intervals_a_query = _INTERVALS
        self.warnings: set[str] = set()

    def expect(self, containers: int) -> None:
        """Shorten the time that one query covers, if so many containers would load too many samples."""
        parts = ceil(max(containers, 1) * _INTERVALS * (INTERVAL // SUBQUERY_STEP) / _MOST_SAMPLES)
        self._intervals_a_query = max(ceil(_INTERVALS / parts), _FEWEST_INTERVALS)

    async def now(self, query: str) -> list[tuple[dict[str, str], float]]:
        """Run an instant query at the end of the history, and return each series' labels and value."""
        results = self._results(await self._prometheus.instant(query, self._at))
        return [(each.labels, each.values[0]) for each in results]

    async def history(self, query: str) -> AsyncIterator[Result]:
        """Yield the query's series over the whole history. One series may come in several pieces.

        A range that the server finds too heavy is asked again in halves.
        """
        done = 0
        while done < _INTERVALS:
            count = min(self._intervals_a_query, _INTERVALS - done)
            start = self._first + done * INTERVAL
            try:
                reply = await self._prometheus.range(query, start, start + (count - 1) * INTERVAL, INTERVAL)
            except TooHeavy:
                if count <= _FEWEST_INTERVALS:
                    raise
                self._intervals_a_query = ceil(count / 2)
                continue
            done += count
            for result in self._results(reply):
                yield result

    def merge(self, result: Result, series: "array[float] | None") -> "array[float]":
        """Add a piece to a series, or start one. Where they overlap, the higher figure stays."""
        if series is None:
            series = array("d", [MISSING]) * _INTERVALS
        for time, value in zip(result.times, result.values, strict=True):
            # A caching front end may shift the steps a little.
            index = round((time - self._first) / INTERVAL)
            figure = value if 0 <= value < inf else INVALID
            if 0 <= index < _INTERVALS and not series[index] >= figure:
                series[index] = figure
        return series

    def _results(self, reply: QueryReply) -> list[Result]:
        self.warnings.update(reply.warnings)
        return reply.results
