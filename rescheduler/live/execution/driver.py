"""Runs an executor against the watched cluster. One task decides, and each request has a task of its own."""

import asyncio
import time
from collections.abc import Callable

from rescheduler.core.execution.backlog import Outside
from rescheduler.core.execution.executor import Executor
from rescheduler.core.execution.move import Execution
from rescheduler.core.execution.replies import Reply
from rescheduler.core.plans.world import World
from rescheduler.live.execution.actions import EvictionLog, MoveActions
from rescheduler.live.view import View

_LOOK_EVERY, _SHORTEST_REST = 0.1, 0.02


async def drive(
    executor: Executor,
    actions: MoveActions,
    audit: EvictionLog,
    view: View,
    look: Callable[[], tuple[World, Outside]],
    after_step: Callable[[], None],
) -> None:
    """Step the executor at each change that the watches show, until it is over."""
    requests: dict[str, tuple[Execution, asyncio.Task[Reply]]] = {}  # by the execution's id

    async def perform(execution: Execution, replaced: asyncio.Task[Reply] | None) -> Reply:
        if replaced:
            await asyncio.wait([replaced])
        return await actions.perform(execution, audit)

    try:
        while True:
            began = time.monotonic()
            view.expire()
            world, outside = look()
            for execution, task in [each for each in requests.values() if each[1].done()]:
                del requests[execution.id]
                if executor.is_in_flight(execution):
                    executor.on_reply(execution.id, task.result(), world.now)
            due = executor.step(world, outside)
            for _, task in (each for each in requests.values() if not executor.is_in_flight(each[0])):
                task.cancel()
            for execution in due:
                replaced = requests[execution.id][1] if execution.id in requests else None
                requests[execution.id] = execution, asyncio.create_task(perform(execution, replaced))
            after_step()
            if executor.is_over:
                return
            # Resting for as long as that took leaves the watches half the time.
            await asyncio.sleep(max(_SHORTEST_REST, time.monotonic() - began))
            if not any(task.done() for _, task in requests.values()):
                await view.changed(_LOOK_EVERY)
    finally:
        for _, task in requests.values():
            task.cancel()
