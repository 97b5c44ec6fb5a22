"""The memory benchmark's stand-in server answers everything that the controller asks."""

import asyncio

from simulations.benchmarks.cache import relist, watching


def test_the_controller_syncs_plans_and_lists_again():
    async def lists_of_pods():
        async with watching(nodes=10) as (replay, _, _):
            await relist(replay)
            return replay.lists_of_pods

    assert asyncio.run(lists_of_pods()) == 2
