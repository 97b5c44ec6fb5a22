"""What the audit log says of chains: whose room they make, and which pods they may move for that."""

from collections.abc import Iterator, Sequence

from simulations.objects import Json


def chained_victims(records: Sequence[Json]) -> dict[str, str]:
    """Return, by UID, the evicted victims that were to land where their rescue makes room, each with that rescue."""
    evicted = {(each["rescue"], victim["uid"]) for each in _of(records, "evicting") for victim in each["victims"]}
    return {
        victim["uid"]: plan["rescue"]
        for plan in _of(records, "planned")
        for victim in plan["victims"]
        if "for" not in victim and victim.get("landsOn") in _makers(plan).values()
        if (plan["rescue"], victim["uid"]) in evicted
    }


def beyond_the_chain(records: Sequence[Json]) -> Iterator[str]:
    """Yield the evictions by links of pods that the rescue at the head of the chain had not named as makers."""
    named = {(plan["rescue"], uid) for plan in _of(records, "planned") for uid in _makers(plan)}
    for each in _of(records, "evicting"):
        for victim in each["victims"]:
            if "chainOf" in each and (each["chainOf"], victim["uid"]) not in named:
                yield f"{victim['pod']} was evicted by a link, beyond its chain"


def _of(records: Sequence[Json], kind: str) -> Iterator[Json]:
    return (each for each in records if each["record"] == kind)


def _makers(plan: Json) -> dict[str, str]:
    """Return the nodes, by UID, of the pods that the plan moves only to make room for another."""
    return {victim["uid"]: victim["node"] for victim in plan["victims"] if "for" in victim}
