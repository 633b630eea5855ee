"""Builders of small BPMN documents with one-character ids, and enumeration of a model's traces."""

from foretrace.conformance.language import iterate_shortest_traces
from foretrace.petri.automaton import Automaton
from foretrace.petri.markings import WorkBudget
from foretrace.petri.options import NetOptions
from foretrace.petri.reader import read_net


def list_traces(xml, max_length=4, **options):
    """Return the traces of the PNML or BPMN text `xml` with up to `max_length` steps, as strings of joined labels."""
    automaton = Automaton(read_net(xml.encode(), NetOptions(**options)), WorkBudget(10**6))
    for state, _ in zip(range(2000), automaton.states, strict=False):
        automaton.expand_state(state)
    return {"".join(trace) for trace in iterate_shortest_traces(automaton) if len(trace) <= max_length}


def build_flows_xml(flow_pairs):
    """Return a sequence flow for each (source, target) pair of ids in `flow_pairs`, such as "Sa ab bE"."""
    return "".join(
        f'<sequenceFlow id="{source}{target}" sourceRef="{source}" targetRef="{target}"/>'
        for source, target in flow_pairs.split()
    )


def build_process_xml(extra_xml, task_ids, flow_pairs):
    """Return a process with the start event S, the end event E, `extra_xml`, and a task named after each id."""
    tasks_xml = "".join(f'<task id="{task_id}" name="{task_id}"/>' for task_id in task_ids)
    content = f'<startEvent id="S"/><endEvent id="E"/>{extra_xml}{tasks_xml}{build_flows_xml(flow_pairs)}'
    return f'<definitions><process id="p">{content}</process></definitions>'


def build_subprocess_xml(flow_pairs):
    """Return the subprocess U with the start event 1, the end event 2, and the tasks x and y."""
    tasks_xml = '<task id="x" name="x"/><task id="y" name="y"/>'
    flows_xml = build_flows_xml(flow_pairs)
    return f'<subProcess id="U"><startEvent id="1"/><endEvent id="2"/>{tasks_xml}{flows_xml}</subProcess>'
