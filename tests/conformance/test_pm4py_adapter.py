from foretrace.conformance import pm4py_adapter
from foretrace.petri.automaton import Automaton
from foretrace.petri.markings import WorkBudget
from foretrace.petri.reader import read_net
from tests.support.diagrams import build_process_xml


def test_replay_tokens_accepts_traces_of_bpmn_diagram():
    net = read_net(build_process_xml('<parallelGateway id="G"/>', "abc", "Sa aG Gb Gc bE cE").encode())
    assert [is_fit for is_fit, _ in pm4py_adapter.replay_tokens(net, ["abc", "acb", "ab"])] == [True, True, False]


def test_discover_nets_filters_noise_by_case_count():
    def is_skip_accepted(case_counts):
        net = pm4py_adapter.discover_nets(["abc", "ac"], case_counts)["inductive miner, 20% noise"]
        return Automaton(net, WorkBudget(10_000)).accepts_trace("ac")

    assert is_skip_accepted([50, 50])
    assert not is_skip_accepted([99, 1])
