"""A labelled place/transition net and its builder.

Scores depend only on the net's structure. Element ids only link transitions to the diagram.
"""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from foretrace.core import limits
from foretrace.core.errors import LimitError
from foretrace.petri.diagram import Diagram

TokenCounts = tuple[tuple[int, int], ...]  # a marking or a set of weighted arcs, as sorted (place index, count)
NamedTokenCounts = Mapping[str, int]  # the same by place id


@dataclass(frozen=True)
class Transition:
    label: str | None  # None if silent
    input_arcs: TokenCounts
    output_arcs: TokenCounts
    # The diagram elements that a firing traverses. The first is the element that represents the transition.
    element_ids: tuple[str, ...] = field(default=(), compare=False)


@dataclass(frozen=True)
class PetriNet:
    places: tuple[str, ...]  # names, for messages and diagrams
    transitions: tuple[Transition, ...]
    initial_marking: TokenCounts
    final_markings: tuple[TokenCounts, ...]  # a trace may end in any of them
    notes: tuple[str, ...] = ()
    diagram: Diagram = field(default=Diagram(), compare=False)
    initial_token_count: int = 0  # excludes auxiliary places, which are not in the source model
    pool: str | None = None  # the BPMN pool selected from the file

    @cached_property
    def labels(self) -> list[str]:
        return sorted({transition.label for transition in self.transitions if transition.label is not None})

    @property
    def silent_transition_count(self) -> int:
        return sum(transition.label is None for transition in self.transitions)


class TransitionSpec(NamedTuple):
    """A `Transition` that refers to places by id."""

    label: str | None
    input_arcs: NamedTokenCounts
    output_arcs: NamedTokenCounts
    element_ids: tuple[str, ...] = ()


@dataclass
class NetBuilder:
    """A mutable net that refers to places by id. Readers fill it, and `build_net` converts it to a `PetriNet`."""

    transitions: list[TransitionSpec] = field(default_factory=list)
    initial_marking: NamedTokenCounts = field(default_factory=dict)
    final_markings: list[NamedTokenCounts] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    diagram: Diagram = field(default_factory=Diagram)
    auxiliary_places: set[str] = field(default_factory=set)  # added by a translation, such as complement places

    def add_transition(
        self,
        label: str | None,
        input_arcs: Iterable[str] | NamedTokenCounts,
        output_arcs: Iterable[str] | NamedTokenCounts,
        element_ids: tuple[str, ...] = (),
    ) -> None:
        """Add a transition. Arcs are weights by place id, or place ids that are repeated once per token."""
        self.transitions.append(TransitionSpec(label, +Counter(input_arcs), +Counter(output_arcs), element_ids))

    def build_net(self) -> PetriNet:
        """Index places and transitions by structure, so that even a truncated search is independent of file order."""
        multisets = [
            self.initial_marking,
            *self.final_markings,
            *(arcs for spec in self.transitions for arcs in (spec.input_arcs, spec.output_arcs)),
        ]
        place_ids = sorted({place for multiset in multisets for place in multiset})
        check_node_count(len(place_ids) + len(self.transitions))
        if any(count > limits.MAX_NET_TOKENS for multiset in multisets for count in multiset.values()):
            raise LimitError(f"a marking or an arc weight exceeds the limit of {limits.MAX_NET_TOKENS:,} tokens.")
        colours = self._refine_colours(place_ids)
        place_ids.sort(key=colours.__getitem__)
        place_indices = {place_id: index for index, place_id in enumerate(place_ids)}

        def to_token_counts(multiset: NamedTokenCounts) -> TokenCounts:
            return tuple(sorted((place_indices[place], count) for place, count in multiset.items()))

        sorted_transitions = sorted(
            (
                Transition(
                    spec.label,
                    to_token_counts(spec.input_arcs),
                    to_token_counts(spec.output_arcs),
                    spec.element_ids or (f"transition {index}",),
                )
                for index, spec in enumerate(self.transitions)
            ),
            key=lambda transition: (transition.label or "", transition.input_arcs, transition.output_arcs),
        )
        initial_token_count = sum(
            count for place, count in self.initial_marking.items() if place not in self.auxiliary_places
        )
        final_markings = tuple(sorted(set(map(to_token_counts, self.final_markings))))
        return PetriNet(
            tuple(place_ids),
            tuple(sorted_transitions),
            to_token_counts(self.initial_marking),
            final_markings,
            tuple(dict.fromkeys(self.notes)),
            self.diagram,
            initial_token_count,
        )

    def _refine_colours(self, place_ids: list[str]) -> dict[str, int]:
        """Run Weisfeiler-Leman colour refinement. Places get equal colours only if their neighbourhoods match."""
        marking_signatures: list[Any] = [
            (self.initial_marking.get(place_id, 0), sorted(marking.get(place_id, 0) for marking in self.final_markings))
            for place_id in place_ids
        ]
        colours = dict(zip(place_ids, _compute_dense_ranks(marking_signatures), strict=True))
        labels_and_arcs: list[tuple[Any, ...]] = [spec[:3] for spec in self.transitions]
        for _ in range(20):
            transition_signatures = [
                (label or "", *(sorted((colours[place], count) for place, count in arcs.items()) for arcs in arc_sets))
                for label, *arc_sets in labels_and_arcs
            ]
            neighbourhoods: dict[str, list[tuple[int, int, int]]] = {place_id: [] for place_id in place_ids}
            for transition_colour, (_, *arc_sets) in zip(
                _compute_dense_ranks(transition_signatures), labels_and_arcs, strict=True
            ):
                for direction, arcs in enumerate(arc_sets):
                    for place, count in arcs.items():
                        neighbourhoods[place].append((transition_colour, direction, count))
            place_signatures = [(colours[place_id], sorted(neighbourhoods[place_id])) for place_id in place_ids]
            refined_colours = dict(zip(place_ids, _compute_dense_ranks(place_signatures), strict=True))
            if refined_colours == colours:
                break
            colours = refined_colours
        return colours


def _compute_dense_ranks(keys: Sequence[Any]) -> list[int]:
    """Return the rank of each key among the distinct keys. Keys may contain lists, so they are hashed by `repr`."""
    rank_by_repr = {key_repr: rank for rank, key_repr in enumerate(dict.fromkeys(map(repr, sorted(keys))))}
    return [rank_by_repr[repr(key)] for key in keys]


def check_node_count(node_count: int) -> None:
    if node_count > limits.MAX_NET_NODES:
        raise LimitError(f"the net has {node_count:,} nodes, which exceeds the limit of {limits.MAX_NET_NODES:,}.")
