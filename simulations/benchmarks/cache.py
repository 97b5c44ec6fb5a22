"""The real controller's memory and CPU, fed realistic pods by a replaying server."""

import asyncio
import json
import sys
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, closing

from aiohttp import web

from simulations.benchmarks.fleet import Fleet, Recipe
from simulations.benchmarks.measure import cpu_seconds, resident_mebibytes, show, show_against
from simulations.benchmarks.replay import Replay
from simulations.control_plane import free_port
from simulations.control_plane.processes import Processes

_UPDATES_PER_SECOND = 500
_PODS_PER_NODE = Recipe.pods_per_node


async def _until(condition: Callable[[], object], seconds: float = 600) -> None:
    async with asyncio.timeout(seconds):
        for _ in iter(lambda: bool(condition()), True):
            await asyncio.sleep(0.1)


@asynccontextmanager
async def watching(nodes: int) -> AsyncIterator[tuple[Replay, int, float]]:
    """A synced controller with one pod that stays blocked. Gives its server, its process id and its time to sync."""
    replay, port = Replay(Fleet(Recipe(nodes, critical=1, budgets_spent=True, realistic=True)).recorded()), free_port()
    runner = web.AppRunner(replay.application, shutdown_timeout=0.1)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", port).start()
    with closing(Processes()) as processes:
        kubeconfig = processes.folder / "kubeconfig"
        cluster = {"name": "replay", "cluster": {"server": f"http://127.0.0.1:{port}"}}
        context = {"name": "replay", "context": {"cluster": "replay"}}
        kubeconfig.write_text(json.dumps({"current-context": "replay", "clusters": [cluster], "contexts": [context]}))
        flags = f"--kubeconfig={kubeconfig}", f"--listen-address=127.0.0.1:{free_port()}", "--initial-delay=0s"
        began = time.monotonic()
        process = processes.spawn("run", sys.executable, "-m", "rescheduler", "run", "--dry-run", *flags)
        log = processes.log("run")
        await _until(lambda: '"synced"' in log.read_text() or process.poll() is not None)
        seconds = time.monotonic() - began
        await _until(lambda: '"blocked"' in log.read_text() or process.poll() is not None)
        if process.poll() is not None:
            raise RuntimeError(log.read_text())
        yield replay, process.pid, seconds
    await runner.cleanup()


async def relist(replay: Replay) -> None:
    replay.expire_watch()
    await _until(lambda: replay.lists_of_pods == 2)
    await asyncio.sleep(2)


async def _measure(minutes: float) -> None:
    peaks: dict[int, float] = {}
    for nodes in (10, 100, 500, 2000, 5000):
        async with watching(nodes) as (replay, pid, seconds):
            await relist(replay)
            peaks[nodes] = resident_mebibytes(pid, peak=True)
            what = f"{nodes} nodes, {nodes * _PODS_PER_NODE} pods of {replay.mean_pod_bytes / 1000:.1f} KB"
            show(what, f"synced in {seconds:.0f} s; peak {peaks[nodes]:.0f} MiB with a plan and a relist")
            if nodes == 5000:
                per_pod = (peaks[nodes] - peaks[10]) * 2**20 / 1000 / ((nodes - 10) * _PODS_PER_NODE)
                show_against("the cache, at its peak", per_pod, 3, "KB a pod", "nodes and budgets included")
                await _churn(replay, pid, 60 * minutes)


async def _churn(replay: Replay, pid: int, seconds: float) -> None:
    used, sizes, backlog = cpu_seconds(pid), [resident_mebibytes(pid)], 0
    for _ in range(5):
        await replay.churn(_UPDATES_PER_SECOND, seconds / 5)
        sizes.append(resident_mebibytes(pid))
        backlog = max(backlog, replay.backlog)
    detail = f"MiB over time: {', '.join(f'{size:.0f}' for size in sizes)}; at most {backlog} events behind"
    cores = (cpu_seconds(pid) - used) / seconds
    show_against(f"{_UPDATES_PER_SECOND} pod updates a second for {seconds:.0f} s", cores, 0.5, "cores", detail)


def caching(minutes: float) -> None:
    asyncio.run(_measure(minutes))
