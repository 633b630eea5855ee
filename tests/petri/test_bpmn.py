"""BPMN translation, against expected traces and against a direct simulation of the token semantics."""

import contextlib
import itertools
import json
from collections import Counter

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from foretrace.core.errors import InputError
from foretrace.petri.automaton import Automaton
from foretrace.petri.markings import WorkBudget
from foretrace.petri.reader import read_net, read_net_file
from tests.support.diagrams import build_flows_xml, build_process_xml, build_subprocess_xml, list_traces
from tests.support.samples import SHARED_DIRECTORY, requires_shared_data

COLLABORATION_XML = f"""<definitions><collaboration><participant id="P" name="Buyer" processRef="p"/>
<participant id="Q" name="Seller" processRef="q"/><messageFlow id="m" sourceRef="a" targetRef="c"/></collaboration>
<process id="p"><startEvent id="S"/><task id="a" name="a"/><task id="b" name="b"/>
{build_flows_xml("Sa ab")}</process>
<process id="q"><startEvent id="T"/><task id="c" name="c"/>{build_flows_xml("Tc")}</process></definitions>"""


@pytest.mark.parametrize(
    ("xml", "expected_traces"),
    [
        (build_process_xml("", "abc", "Sa ab ac bE cE"), "abc acb"),
        (
            build_process_xml('<parallelGateway id="G"/><parallelGateway id="H"/>', "abc", "SG Ga Gb aH bH Hc cE"),
            "abc bac",
        ),
        (
            build_process_xml('<eventBasedGateway id="G"/><intermediateCatchEvent id="T"/>', "ab", "SG Ga GT Tb aE bE"),
            "a b",
        ),
        (
            build_process_xml(
                '<inclusiveGateway id="G" default="Gc"/><inclusiveGateway id="H"/>', "abc", "SG Ga Gb Gc aH bH cH HE"
            ),
            "a b ab ba c",
        ),
        (build_process_xml(build_subprocess_xml("1x xy y2"), "ab", "Sa aU Ub bE"), "axyb"),
        (
            build_process_xml(
                '<task id="a" name="a"><standardLoopCharacteristics testBefore="true"/></task>', "b", "Sa ab bE"
            ),
            "b ab aab aaab",
        ),
        (build_process_xml(build_subprocess_xml("1x 1y x2 y2"), "a", "SU Ua aE"), "xya yxa"),
        (build_process_xml('<endEvent id="T"><terminateEventDefinition/></endEvent>', "ab", "Sa Sb aT bE"), "a ab ba"),
        (build_process_xml('<inclusiveGateway id="H"/>', "abc", "Sa Sb aH bH Hc cE"), "abc bac"),
        (
            build_process_xml(
                build_subprocess_xml("1x xy y2") + '<boundaryEvent id="B" attachedToRef="U"/>', "ab", "SU Ua Bb aE bE"
            ),
            "xya b xb xyb",
        ),
        (
            build_process_xml(
                '<boundaryEvent id="B" attachedToRef="a" cancelActivity="0"><timerEventDefinition/></boundaryEvent>',
                "ab",
                "Sa Bb aE bE",
            ),
            "a ab ba",
        ),
    ],
)
def test_bpmn_translation_has_expected_traces(xml, expected_traces):
    assert list_traces(xml) == set(expected_traces.split())


def test_bpmn_pools_are_connected_by_messages_unless_one_is_selected():
    assert list_traces(COLLABORATION_XML) == {"abc", "acb"}
    assert list_traces(COLLABORATION_XML, pool="seller") == {"c"}
    with pytest.raises(InputError, match="'Buyer', 'Seller'"):
        list_traces(COLLABORATION_XML, pool="Bank")


@pytest.mark.parametrize(
    ("xml", "message_pattern"),
    [
        (build_process_xml('<complexGateway id="G" name="Two of three"/>', "a", "SG Ga aE"), "Two of three"),
        (
            build_process_xml(
                '<exclusiveGateway id="G"/><parallelGateway id="H" name="Both"/>', "ab", "SG Ga Gb aH bH HE"
            ),
            "deadlocks at .*Both",
        ),
        (build_process_xml('<task id="a" name="Weld" startQuantity="2"/>', "", "Sa aE"), "'Weld', whose startQuantity"),
    ],
)
def test_bpmn_error_contains_element_name(xml, message_pattern):
    with pytest.raises(InputError, match=message_pattern):
        read_net(xml.encode())


def test_bpmn_note_names_task_without_incoming_flow():
    notes = read_net(build_process_xml("", "ab", "Sa aE bE").encode()).notes
    assert any("no incoming sequence flow" in note and "'b'" in note for note in notes)


@st.composite
def generate_diagrams(draw):
    """Generate tasks, gateways and terminate events. The flows are acyclic, so simulation ends. Many deadlock."""
    kinds = draw(
        st.lists(
            st.sampled_from(["task", "task", "terminate", "exclusiveGateway", "parallelGateway", "inclusiveGateway"]),
            min_size=2,
            max_size=6,
        )
    )
    assume("task" in kinds)
    node_kinds = dict(zip("abcdef", kinds, strict=False))
    topological_order = ["S", *node_kinds]
    flows = []
    for index, node in enumerate(node_kinds, 1):
        candidates = [source for source in topological_order[:index] if node_kinds.get(source) != "terminate"]
        flows += [
            (source, node) for source in sorted(draw(st.sets(st.sampled_from(candidates), min_size=1, max_size=2)))
        ]
    return node_kinds, flows


def simulate_token_game(node_kinds, flows, max_length):
    """Return the traces under the execution semantics of the BPMN standard, with tokens on the sequence flows."""

    def has_path(source_flow, target_flow, join):
        return source_flow == target_flow or (
            source_flow[1] != join
            and any(has_path(flow, target_flow, join) for flow in flows if flow[0] == source_flow[1])
        )

    def list_input_sets(node, tokens):
        incoming = [flow for flow in flows if flow[1] == node]
        marked = [flow for flow in incoming if tokens[flow]]
        if node_kinds[node] == "parallelGateway":
            return [marked] if marked == incoming else []
        if node_kinds[node] == "inclusiveGateway":
            is_blocked = any(
                any(has_path(token, flow, node) for flow in incoming if flow not in marked)
                and not any(has_path(token, flow, node) for flow in marked)
                for token in tokens
            )
            return [marked] if marked and not is_blocked else []
        return [[flow] for flow in marked]

    def list_output_sets(node):
        outgoing = [flow for flow in flows if flow[0] == node]
        if node_kinds.get(node) == "exclusiveGateway" and outgoing:
            return [[flow] for flow in outgoing]
        if node_kinds.get(node) == "inclusiveGateway" and outgoing:
            return [
                [flow for bit, flow in enumerate(outgoing) if mask >> bit & 1] for mask in range(1, 2 ** len(outgoing))
            ]
        return [outgoing]

    states = [("", frozenset(Counter(list_output_sets("S")[0]).items()))]
    visited = set(states)
    for trace, marking in states:
        tokens = Counter(dict(marking))
        for node, kind in node_kinds.items():
            for inputs, outputs in itertools.product(list_input_sets(node, tokens), list_output_sets(node)):
                next_tokens = Counter() if kind == "terminate" else tokens - Counter(inputs) + Counter(outputs)
                state = (trace + node if kind == "task" else trace), frozenset(next_tokens.items())
                if state not in visited and len(state[0]) <= max_length:
                    visited.add(state)
                    states.append(state)
    return {trace for trace, marking in states if not marking}


@settings(max_examples=150)
@given(generate_diagrams(), st.booleans())
def test_bpmn_translation_matches_token_game(diagram, is_subprocess):
    """With `is_subprocess`, the whole diagram must complete before the following task z starts."""
    node_kinds, flows = diagram
    flow_pairs = " ".join(map("".join, flows))
    nodes_xml = "".join(
        f'<endEvent id="{node}"><terminateEventDefinition/></endEvent>'
        if kind == "terminate"
        else f'<{kind} id="{node}" name="{node}"/>'
        for node, kind in node_kinds.items()
    )
    xml = build_process_xml(nodes_xml, "", flow_pairs)
    expected_traces = simulate_token_game(node_kinds, flows, 3 if is_subprocess else 4)
    if is_subprocess:
        flows_xml = build_flows_xml(flow_pairs.replace("S", "1"))
        subprocess_xml = f'<subProcess id="U"><startEvent id="1"/>{nodes_xml}{flows_xml}</subProcess>'
        xml = build_process_xml(subprocess_xml, "z", "SU Uz zE")
        expected_traces = {f"{trace}z" for trace in expected_traces}
    actual_traces, notes = set(), []
    with contextlib.suppress(InputError):  # raised if no case can complete
        actual_traces, notes = list_traces(xml), read_net(xml.encode()).notes
    assume(not any("accumulate without bound" in note for note in notes))
    assert actual_traces == expected_traces


@requires_shared_data
def test_bpmn_reader_accepts_at_least_18_miwg_reference_diagrams():
    accepted_count = 0
    for path in (SHARED_DIRECTORY / "forms" / "miwg").glob("*.bpmn"):
        with contextlib.suppress(InputError):
            accepted_count += bool(read_net_file(path).labels)
    assert accepted_count >= 18


@requires_shared_data
def test_bpmn_sample_diagrams_accept_expected_traces():
    directory = SHARED_DIRECTORY / "forms" / "diagrams"
    expected_by_name = json.loads((directory / "expected.json").read_text())
    readable_diagrams = {name: expected for name, expected in expected_by_name.items() if expected["outcome"] == "read"}
    assert readable_diagrams
    for name, expected in readable_diagrams.items():
        automaton = Automaton(read_net_file(directory / name), WorkBudget(10**6))
        assert all(automaton.accepts_trace(trace) for trace in expected.get("fit", [])), name
        assert not any(automaton.accepts_trace(trace) for trace in expected.get("not_fit", [])), name
