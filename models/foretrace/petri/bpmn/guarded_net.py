"""A Petri net with inhibitor arcs and reset arcs, and its conversion to a place/transition net.

BPMN needs both kinds of arc: a subprocess completes when it contains no token, and an interrupting event removes its
tokens. A place/transition net can express them only for bounded places. Each tested place gets a complement place that
counts its free capacity, and a transition with reset arcs becomes one transition per marking of its reset places.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

from foretrace.petri.coreachability import find_coreachable
from foretrace.petri.net import NetBuilder, check_node_count

MAX_TOKENS_PER_PLACE = 3  # markings with more tokens in a place are not explored
FIELD_BITS = 4  # per place in a packed marking: 3 bits for 2 * MAX_TOKENS_PER_PLACE, and 1 to detect a borrow
FIELD_MASK = (1 << FIELD_BITS) - 1
PlaceSet = frozenset[str]


@dataclass(eq=False)
class GuardedTransition:
    label: str | None
    input_arcs: Counter[str]
    output_arcs: Counter[str]
    element_ids: tuple[str, ...]  # the diagram elements that a firing traverses; a task comes first
    inhibitor_places: PlaceSet = frozenset()  # must be empty after the input tokens are consumed
    reset_places: PlaceSet = frozenset()  # emptied before the output tokens are produced

    @property
    def guard_places(self) -> PlaceSet:
        return self.inhibitor_places | self.reset_places


@dataclass
class ReachabilityResult:
    """Properties of the reachability graph of a `GuardedNet`."""

    place_bounds: Counter[str]  # the maximum token count of each place
    overflowing_places: set[str]  # can exceed MAX_TOKENS_PER_PLACE
    # For each transition with guard places, the markings of those places after its input tokens are consumed.
    guard_markings: dict[GuardedTransition, list[Counter[str]]]
    coreachable_transitions: set[GuardedTransition]  # on some path to the empty marking
    deadlocks: list[Counter[str]]  # non-empty markings with no enabled transition, in breadth-first order
    can_terminate: bool


@dataclass
class GuardedNet:
    """The final marking is the empty marking."""

    transitions: list[GuardedTransition] = field(default_factory=list)
    initial_marking: Counter[str] = field(default_factory=Counter)

    def fuse_silent_transitions(self) -> None:
        """Merge each silent, conflict-free transition into its predecessors, to reduce the number of markings."""
        consumers, producers = (
            defaultdict[str, list[GuardedTransition]](list),
            defaultdict[str, list[GuardedTransition]](list),
        )
        for transition in self.transitions:
            for by_place, arcs in ((consumers, transition.input_arcs), (producers, transition.output_arcs)):
                for place in arcs:
                    by_place[place].append(transition)
        guard_sets = {
            places
            for transition in self.transitions
            for places in (transition.inhibitor_places, transition.reset_places)
            if places
        }
        fused_transitions = set()
        for transition in self.transitions:
            if transition.label is not None or transition.guard_places or transition.input_arcs.total() != 1:
                continue
            (place,) = transition.input_arcs
            preserves_guards = all(
                (place in places) == (output_place in places)
                for places in guard_sets
                for output_place in transition.output_arcs or [""]
            )
            if (
                consumers[place] == [transition]
                and place not in transition.output_arcs
                and place not in self.initial_marking
                and preserves_guards
                and producers[place]
            ):
                for producer in dict.fromkeys(producers[place]):
                    if producer not in fused_transitions:
                        producer.output_arcs += Counter(
                            {
                                output_place: weight * producer.output_arcs[place]
                                for output_place, weight in transition.output_arcs.items()
                            }
                        )
                        producer.element_ids += transition.element_ids
                        del producer.output_arcs[place]
                        for output_place in transition.output_arcs:
                            producers[output_place].append(producer)
                fused_transitions.add(transition)
        self.transitions = [transition for transition in self.transitions if transition not in fused_transitions]

    def explore_markings(self, max_markings: int) -> ReachabilityResult | None:
        """Search the reachability graph breadth first.

        Returns None if it has more than `max_markings` markings, or if an arc weight exceeds MAX_TOKENS_PER_PLACE.
        """
        place_ids = sorted(
            {
                *self.initial_marking,
                *(place for transition in self.transitions for place in transition.input_arcs + transition.output_arcs),
            }
        )
        codec = _MarkingCodec(place_ids)
        borrow_mask, overflow_mask = (
            codec.pack_marking(dict.fromkeys(place_ids, 0b1000)),
            codec.pack_marking(dict.fromkeys(place_ids, 0b1100)),
        )
        # By first input place: (transition, packed inputs, packed outputs, inhibitor mask, reset mask).
        packed_transitions: dict[str, list[tuple[GuardedTransition, int, int, int, int]]] = defaultdict(list)
        for transition in self.transitions:
            if (
                max(transition.output_arcs.values(), default=0) > MAX_TOKENS_PER_PLACE
                or max(transition.input_arcs.values()) > MAX_TOKENS_PER_PLACE
            ):
                return None
            masks = (codec.build_mask(transition.inhibitor_places), codec.build_mask(transition.reset_places))
            packed_transitions[min(transition.input_arcs)].append(
                (
                    transition,
                    codec.pack_marking(transition.input_arcs),
                    codec.pack_marking(transition.output_arcs),
                    *masks,
                )
            )

        markings, overflow_bits, deadlocks = [codec.pack_marking(self.initial_marking)], 0, []
        predecessors: dict[int, list[tuple[int, GuardedTransition]]] = {markings[0]: []}
        guard_markings: dict[GuardedTransition, set[int]] = {
            transition: set() for transition in self.transitions if transition.guard_places
        }
        place_bounds: Counter[str] = Counter()
        for marking in markings:
            tokens, has_enabled_transition = codec.unpack_marking(marking), False
            place_bounds |= tokens
            for transition, inputs, outputs, inhibitor_mask, reset_mask in (
                entry for place in tokens for entry in packed_transitions[place]
            ):
                if ((marking | borrow_mask) - inputs) & borrow_mask != borrow_mask:
                    continue
                remainder = marking - inputs
                if inhibitor_mask or reset_mask:
                    guard_markings[transition].add(remainder & (inhibitor_mask | reset_mask))
                if remainder & inhibitor_mask:
                    continue
                successor, has_enabled_transition = (remainder & ~reset_mask) + outputs, True
                if successor & overflow_mask:
                    overflow_bits |= successor & overflow_mask
                    continue
                if successor not in predecessors:
                    markings.append(successor)
                predecessors.setdefault(successor, []).append((marking, transition))
            if marking and not has_enabled_transition:
                deadlocks.append(tokens)
            if len(markings) > max_markings:
                return None

        coreachable_markings, coreachable_transitions = find_coreachable([0] if 0 in predecessors else [], predecessors)
        return ReachabilityResult(
            place_bounds=place_bounds,
            overflowing_places=set(codec.unpack_marking(overflow_bits)),
            guard_markings={
                transition: [codec.unpack_marking(packed_marking) for packed_marking in sorted(packed_markings)]
                for transition, packed_markings in guard_markings.items()
            },
            coreachable_transitions=coreachable_transitions,
            deadlocks=deadlocks,
            can_terminate=bool(coreachable_markings),
        )

    def to_net_builder(self, reachability: ReachabilityResult | None) -> NetBuilder:
        """Convert to a place/transition net. `reachability` is required if any transition has guard places."""
        builder = NetBuilder(initial_marking=self.initial_marking, final_markings=[{}])
        if reachability is None or not reachability.guard_markings:
            for transition in self.transitions:
                builder.add_transition(
                    transition.label, transition.input_arcs, transition.output_arcs, transition.element_ids
                )
            return builder
        tested_places = {
            transition: {place for guard_marking in markings for place in guard_marking}
            for transition, markings in reachability.guard_markings.items()
        }
        capacities = {
            place: reachability.place_bounds[place]
            for place in reachability.overflowing_places.union(*tested_places.values())
        }
        for transition in self.transitions:
            for guard_marking in reachability.guard_markings.get(transition, [Counter()]):
                if not transition.inhibitor_places & guard_marking.keys():
                    inputs, outputs = transition.input_arcs + guard_marking, Counter(transition.output_arcs)
                    for place in capacities.keys() & {*inputs, *outputs, *tested_places.get(transition, ())}:
                        # Consuming all remaining capacity tests that `place` has no tokens beyond `inputs[place]`.
                        capacity = (
                            capacities[place] - inputs[place] if place in tested_places.get(transition, ()) else 0
                        )
                        token_decrease = inputs[place] - outputs[place]
                        inputs[_get_complement_id(place)] = max(capacity, -token_decrease)
                        outputs[_get_complement_id(place)] = inputs[_get_complement_id(place)] + token_decrease
                    builder.add_transition(transition.label, inputs, outputs, transition.element_ids)
                    check_node_count(len(builder.transitions))
        builder.initial_marking = self.initial_marking + Counter(
            {
                _get_complement_id(place): capacity - self.initial_marking[place]
                for place, capacity in capacities.items()
            }
        )
        builder.auxiliary_places = set(map(_get_complement_id, capacities))
        builder.final_markings = [
            {_get_complement_id(place): capacity for place, capacity in capacities.items() if capacity}
        ]
        return builder


def _get_complement_id(place: str) -> str:
    # The sort order of place ids breaks ties in `NetBuilder.build_net`, so this text affects place indices.
    return f"room on {place}"


class _MarkingCodec:
    """Converts between token counts by place id and one integer with FIELD_BITS bits per place."""

    def __init__(self, place_ids: list[str]) -> None:
        self._place_ids = place_ids
        self._shifts = {place_id: FIELD_BITS * index for index, place_id in enumerate(place_ids)}

    def pack_marking(self, tokens: dict[str, int]) -> int:
        return sum(count << self._shifts[place] for place, count in tokens.items())

    def build_mask(self, places: Iterable[str]) -> int:
        return sum(FIELD_MASK << self._shifts[place] for place in places if place in self._shifts)

    def unpack_marking(self, marking: int) -> Counter[str]:
        tokens: Counter[str] = Counter()
        while marking:
            index = (marking.bit_length() - 1) // FIELD_BITS
            tokens[self._place_ids[index]] = marking >> FIELD_BITS * index
            marking &= (1 << FIELD_BITS * index) - 1
        return tokens
