"""Backward breadth-first search on a reachability graph."""

from collections.abc import Iterable, Mapping, Sequence
from typing import TypeVar

MarkingT = TypeVar("MarkingT")
TransitionT = TypeVar("TransitionT")


def find_coreachable(
    targets: Iterable[MarkingT], predecessors: Mapping[MarkingT, Sequence[tuple[MarkingT, TransitionT]]]
) -> tuple[set[MarkingT], set[TransitionT]]:
    """Return the markings and the transitions that lie on a path to one of `targets`.

    `predecessors` maps a marking to its incoming edges, as (source marking, transition).
    """
    queue, transitions = list(targets), set[TransitionT]()
    markings = set(queue)
    for marking in queue:
        for predecessor, transition in predecessors.get(marking, ()):
            transitions.add(transition)
            if predecessor not in markings:
                markings.add(predecessor)
                queue.append(predecessor)
    return markings, transitions
