"""Translation of BPMN 2.0 to a Petri net. An element with no exact translation raises an error with its name."""
