"""Petri nets: PNML and BPMN readers, marking spaces, and the automaton of a net's language."""
