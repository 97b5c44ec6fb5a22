"""A chain: further pods move, so that victims which fit nowhere can land."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from rescheduler.core.model.frozen import EMPTY
from rescheduler.core.model.pods import Pod
from rescheduler.core.plans.move import Move


class Link(NamedTuple):
    """The room that is made for one victim's replacement. Its node is held until that has taken it."""

    pod: Pod  # the victim
    node: str
    victims: Sequence[Pod] = ()  # that leave the node for it. They land with no further help
    surged: Sequence[Pod] = ()  # those of them whose spare starts first
    reasons: Mapping[str, str] = EMPTY  # what each stands in the way of, by its UID


class Chain(NamedTuple):
    links: tuple[Link, ...] = ()
    far_end_first: bool = True  # False: the pod to place is in a hurry, so its own victims go before the links'

    @property
    def rooms(self) -> dict[str, str]:
        """The node on which each victim gets room, by its UID."""
        return {link.pod.uid: link.node for link in self.links}

    @property
    def victims(self) -> list[Pod]:
        return [pod for link in self.links for pod in link.victims]

    def link_that_moves(self, uid: str) -> Link | None:
        return next((link for link in self.links if any(pod.uid == uid for pod in link.victims)), None)

    def stage_of(self, uid: str) -> int:
        """Return a sort key that puts a plan's victims in the order that the chain needs."""
        if not self.far_end_first:
            return int(self.link_that_moves(uid) is not None)
        rooms = list(self.rooms)
        return 1 + rooms.index(uid) if uid in rooms else -(self.link_that_moves(uid) is not None)


NO_CHAIN = Chain()


def chain_of(moves: Sequence[Move]) -> Chain:
    """Return the chain that some of these moves form."""
    links = []
    for move in moves:
        if move.is_chained and move.lands_on:
            makers = [each for each in moves if each.makes_room_for and each.makes_room_for.uid == move.pod.uid]
            reasons = {each.pod.uid: each.reason for each in makers}
            links.append(Link(move.pod, move.lands_on, [each.pod for each in makers], reasons=reasons))
    return Chain(tuple(links), far_end_first=any(move.is_chained and move.after for move in moves))
