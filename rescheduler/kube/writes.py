"""Sends several requests at once, and sends one again after a conflict or a passing failure."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from typing import TypeVar

from rescheduler.kube.errors import Conflict, KubeError, is_transient

T = TypeVar("T")
_MOST_CONFLICTS = 10  # every write of an object's status moves its resourceVersion


def pod_path(namespace: str, name: str) -> str:
    return f"/api/v1/namespaces/{namespace}/pods/{name}"


async def all_of(requests: Iterable[Awaitable[T]]) -> list[T]:
    """Await the requests concurrently, and return their results in order.

    A failure is raised only once every request has ended, so that none takes effect after the caller has undone it.
    """
    results = await asyncio.gather(*requests, return_exceptions=True)
    answers = []
    for result in results:
        if isinstance(result, BaseException):
            raise result
        answers.append(result)
    return answers


async def retry_on_conflict(attempt: Callable[[], Awaitable[T]]) -> T:
    """Call `attempt` until it raises no `Conflict`, ten times at most. A retry must read the object again."""
    for _ in range(_MOST_CONFLICTS - 1):
        with suppress(Conflict):
            return await attempt()
    return await attempt()


async def persistently(attempt: Callable[[], Awaitable[T]], seconds: float = 15.0) -> T:
    """Call `attempt` again each second while it fails in a way that may pass, for so long at most."""
    until = time.monotonic() + seconds
    while True:
        try:
            return await attempt()
        except KubeError as error:
            if not is_transient(error) or time.monotonic() > until:
                raise
        await asyncio.sleep(1)
