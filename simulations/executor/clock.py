"""A fake clock, and tasks that sleep on it."""

import heapq
from collections.abc import Callable, Generator
from itertools import count
from typing import TypeVar

T = TypeVar("T")
Task = Generator[float, None, T]
"""It yields the seconds to sleep. Closing it cancels it."""


class Clock:
    def __init__(self, now: float) -> None:
        self.now = now
        self._due: list[tuple[float, int, Callable[[], object]]] = []
        self._serial = count()

    def at(self, time: float, event: Callable[[], object]) -> None:
        heapq.heappush(self._due, (time, next(self._serial), event))

    def after(self, seconds: float, event: Callable[[], object]) -> None:
        self.at(self.now + seconds, event)

    def start(self, task: Task[T], then: Callable[[T | None], object] = lambda _: None) -> None:
        """Run the task, and pass on what it returns: None if it was cancelled."""
        try:
            self.after(next(task), lambda: self.start(task, then))
        except StopIteration as ended:
            then(ended.value)

    def complete(self, task: Task[T]) -> T | None:
        """Let time pass until the task has ended, and return what it does."""
        results: list[T | None] = []
        self.start(task, results.append)
        self.run_until(lambda: bool(results))
        return results[0]

    def run_until(self, is_done: Callable[[], bool]) -> None:
        while self._due and not is_done():
            self.now, _, event = heapq.heappop(self._due)
            event()
