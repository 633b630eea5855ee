"""Conversion to and from pm4py, token replay for the AVATAR paper's score, and process discovery.

pm4py is imported on first use, so only a process that calls these functions loads it.
"""

import contextlib
import io
import math
import os
from collections.abc import Sequence
from typing import Any

from foretrace.core.errors import InputError, require_extra
from foretrace.petri.net import NetBuilder, PetriNet, TokenCounts
from foretrace.petri.options import NetOptions
from foretrace.petri.pnml import build_net_diagram, infer_markings
from foretrace.petri.reader import DEFAULT_NET_OPTIONS, finalize_net

MAX_DISCOVERY_CASES = 100_000  # the case counts of a larger log are scaled down
Variants = Sequence[Sequence[str]]


def _import_pm4py() -> Any:
    require_extra("pm4py", "pm4py")
    os.environ.setdefault("PM4PY_SHOW_PROGRESS_BAR", "False")
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):  # suppresses its banner
        import pm4py
    return pm4py


def to_pm4py_log(variants: Variants) -> Any:
    """Return a pm4py `EventLog` with one trace per variant."""
    log_types = _import_pm4py().objects.log.obj
    return log_types.EventLog(
        [log_types.Trace([log_types.Event({"concept:name": activity}) for activity in variant]) for variant in variants]
    )


def to_pm4py(net: PetriNet) -> tuple[Any, Any, Any]:
    """Return pm4py's (net, initial marking, final marking).

    pm4py supports one final marking, so silent transitions lead from several final markings to a new sink place.
    """
    pm4py = _import_pm4py()
    pm4py_net = pm4py.PetriNet()
    places = [pm4py.PetriNet.Place(f"p{index}") for index in range(len(net.places) + 1)]
    transitions = [(transition.label, transition.input_arcs, transition.output_arcs) for transition in net.transitions]
    final_marking: TokenCounts = net.final_markings[0]
    if len(net.final_markings) > 1:
        final_marking = ((len(net.places), 1),)
        transitions += [(None, marking, final_marking) for marking in net.final_markings]
    elif not final_marking:  # token replay searches for a path to the final marking, so it must not be empty
        final_marking = ((len(net.places), 1),)
        transitions = [(label, inputs, outputs or final_marking) for label, inputs, outputs in transitions]
    pm4py_net.places.update(places)
    add_arc = pm4py.objects.petri_net.utils.petri_utils.add_arc_from_to
    for index, (label, inputs, outputs) in enumerate(transitions):
        pm4py_net.transitions.add(pm4py_transition := pm4py.PetriNet.Transition(f"t{index}", label))
        for place, weight in inputs:
            add_arc(places[place], pm4py_transition, pm4py_net, weight)
        for place, weight in outputs:
            add_arc(pm4py_transition, places[place], pm4py_net, weight)
    pm4py_initial_marking, pm4py_final_marking = (
        pm4py.Marking({places[place]: count for place, count in marking})
        for marking in (net.initial_marking, final_marking)
    )
    return pm4py_net, pm4py_initial_marking, pm4py_final_marking


def from_pm4py(
    net: Any, initial_marking: Any = None, final_marking: Any = None, *, options: NetOptions = DEFAULT_NET_OPTIONS
) -> PetriNet:
    """Convert a pm4py net. Missing markings are inferred as for a workflow net."""
    place_ids = {
        place: f"{place.name} ({index})"
        for index, place in enumerate(sorted(net.places, key=lambda place: str(place.name)))
    }
    builder = NetBuilder(initial_marking={place_ids[place]: count for place, count in (initial_marking or {}).items()})
    builder.final_markings = (
        [{place_ids[place]: count for place, count in final_marking.items()}] if final_marking else []
    )
    for arc in net.arcs:
        arc_type = arc.properties.get("arctype") or type(arc).__name__.removesuffix("Arc").lower()
        if arc_type not in ("", "normal"):
            raise InputError(f"the net has an arc of type '{arc_type}', which is not supported.")
    for transition_index, transition in enumerate(net.transitions):
        input_places = [place_ids[arc.source] for arc in transition.in_arcs for _ in range(arc.weight)]
        builder.add_transition(
            transition.label,
            input_places,
            [place_ids[arc.target] for arc in transition.out_arcs for _ in range(arc.weight)],
            (f"transition {transition_index}",),
        )
    infer_markings(builder, {place_id: str(place.name) for place, place_id in place_ids.items()})
    builder.diagram = build_net_diagram(builder, {})
    return finalize_net(builder, options)


def replay_tokens(net: PetriNet, variants: Variants) -> list[tuple[bool, tuple[int, int, int, int]]]:
    """Return, for each variant, whether it fits and its (missing, consumed, remaining, produced) token counts."""
    pm4py_net, initial_marking, final_marking = to_pm4py(net)
    results = _import_pm4py().conformance_diagnostics_token_based_replay(
        to_pm4py_log(variants), pm4py_net, initial_marking, final_marking, return_diagnostics_dataframe=False
    )
    replays = []
    for result in results:
        # Each BPMN branch may end separately, so extra tokens in the sink place count as consumed, not as remaining.
        extra_sink_tokens = (
            0
            if any(net.final_markings)
            else sum(max(0, result["reached_marking"][place] - 1) for place in final_marking)
        )
        missing_tokens, remaining_tokens = result["missing_tokens"], result["remaining_tokens"] - extra_sink_tokens
        is_fit = bool(result["trace_is_fit"]) or (extra_sink_tokens > 0 and not missing_tokens and not remaining_tokens)
        consumed_tokens = result["consumed_tokens"] + extra_sink_tokens
        replays.append((is_fit, (missing_tokens, consumed_tokens, remaining_tokens, result["produced_tokens"])))
    return replays


def compute_token_fitness(token_counts: Sequence[tuple[int, int, int, int]]) -> float:
    """Return the token-based fitness of Rozinat and van der Aalst, which pm4py calls `log_fitness`."""
    missing, consumed, remaining, produced = map(sum, zip(*token_counts, strict=True))
    return 1 - (missing / max(1, consumed) + remaining / max(1, produced)) / 2


def compute_token_precision(net: PetriNet, variants: Variants) -> float:
    """Return the ETConformance precision."""
    return float(_import_pm4py().precision_token_based_replay(to_pm4py_log(variants), *to_pm4py(net)))


def discover_nets(variants: Variants, case_counts: Sequence[int]) -> dict[str, PetriNet]:
    """Return a net by miner name. Variants are repeated by `case_counts`, since noise filters use frequencies."""
    pm4py, scale = _import_pm4py(), min(1.0, MAX_DISCOVERY_CASES / sum(case_counts))
    traces_with_counts = zip(to_pm4py_log(variants), case_counts, strict=True)
    log = pm4py.objects.log.obj.EventLog(
        [trace for trace, count in traces_with_counts for _ in range(math.ceil(count * scale))]
    )
    return {
        "inductive miner": from_pm4py(*pm4py.discover_petri_net_inductive(log)),
        "inductive miner, 20% noise": from_pm4py(*pm4py.discover_petri_net_inductive(log, noise_threshold=0.2)),
        "heuristics miner": from_pm4py(*pm4py.discover_petri_net_heuristics(log)),
    }
