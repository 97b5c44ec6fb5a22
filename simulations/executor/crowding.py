"""A scenario in which room is short, so that pods must make way for others."""

from dataclasses import replace
from random import Random

from simulations.executor.scenario import RIVAL, WANTING, App, Scenario, Start, draw_roomy

_LARGE_NODE, _SMALL_NODE = 1050, 850  # CPU
_SLOWER = 3  # than a roomy drain, so that its mishaps and cuts come so much later


def draw_crowded(dice: Random) -> Scenario:
    """Return large pods on large nodes, which are drained or wanted, and small ones scattered over the others."""
    base, is_a_drain = draw_roomy(dice), dice.random() < 0.5
    large, small = ("a", "b")[: dice.choice((1, 1, 2))], ("c", "d", "e", "f")[: dice.randint(3, 4)]
    capacities = dict.fromkeys(large, _LARGE_NODE) | dict.fromkeys(small, _SMALL_NODE)
    homes = {"web": list(large), "api": [], "shop": [], "cart": []}
    sizes = {"web": dice.choice((500, 600, 600)), "api": 300, "shop": 200, "cart": 200}
    for node in small:
        for name in dice.choices(("api", "shop", "cart"), k=dice.choice((1, 2, 2, 2, 2))):
            homes[name].append(node)
    homes["shop"] += [node for node in large if dice.random() < 0.3]
    apps = [_app(name, homes[name], sizes[name], dice) for name in homes if homes[name]]
    if not is_a_drain:
        apps.append(_plain(WANTING, (None,), dice.choice((700, 900, 900))))
    if dice.random() < 0.25:  # the others could now preempt, but never to any use
        apps.append(replace(_plain("idle", (dice.choice(small),), 10), priority=-1))
    if rival_at := dice.choice((None, dice.uniform(0, 30))):
        apps.append(_plain(RIVAL, (), dice.choice((300, 500, 500))))
    others = small if is_a_drain else capacities
    return replace(
        base,
        drained=large if is_a_drain else (),
        starts={name: dice.choices(list(Start), (40, 20, 1, 1, 1, 1, 1))[0] for name in others},
        apps=tuple(apps),
        mishaps=tuple((seconds * dice.uniform(1, _SLOWER), what) for seconds, what in base.mishaps),
        cuts=tuple((step * dice.randint(1, _SLOWER), is_a_kill) for step, is_a_kill in base.cuts),
        max_parallel=base.max_parallel * is_a_drain,
        capacities=capacities,
        is_scored=dice.random() < 0.7,
        rival_at=rival_at,
        withdrawn_at=dice.uniform(0, 15) if dice.random() < 0.1 else None,
        refusal_rate=dice.choice((0.0, 0.0, 0.5)),
    )


def _app(name: str, homes: list[str], cpu: int, dice: Random) -> App:
    is_stateful, allows_surge = dice.random() < 0.2, dice.random() < 0.3
    budget = dice.choice([None, None, 1] + [0] * (allows_surge and not is_stateful))
    return App(name, tuple(homes), is_stateful, budget, allows_surge, dice.choice((0, 0, 10)), cpu)


def _plain(name: str, homes: tuple[str | None, ...], cpu: int) -> App:
    return App(name, homes, is_stateful=False, may_be_unavailable=None, allows_surge=False, min_ready=0, cpu=cpu)
