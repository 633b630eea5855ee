"""The entry point for reading a PNML or BPMN file into a `PetriNet`. The root element selects the format."""

import re
from dataclasses import replace
from pathlib import Path

from lxml import etree

from foretrace.core import limits, xml_parsing
from foretrace.core.errors import InputError, LimitError, prefix_error_location
from foretrace.eventlog import lifecycle, value_parsing
from foretrace.petri.bpmn.reader import read_bpmn
from foretrace.petri.net import NetBuilder, PetriNet
from foretrace.petri.options import NetOptions
from foretrace.petri.pnml import read_pnml

NET_ROOT_TAGS = ("pnml", "definitions")
SILENT_LABEL_PATTERN = re.compile(r"tau|τ|\$invisible\$", re.IGNORECASE)
DEFAULT_NET_OPTIONS = NetOptions()


def read_net_file(path: Path, options: NetOptions = DEFAULT_NET_OPTIONS) -> PetriNet:
    # Imported here because it loads polars, which the audit worker process does not need.
    from foretrace.eventlog.formats.detection import open_log_file

    with prefix_error_location(str(path)), open_log_file(path) as stream:
        return read_net(stream.read(limits.MAX_NET_BYTES + 1), options)


def read_net(data: bytes, options: NetOptions = DEFAULT_NET_OPTIONS) -> PetriNet:
    """Parse PNML or BPMN. Raises `InputError` for invalid or unsupported content, and `LimitError` for its size."""
    if len(data) > limits.MAX_NET_BYTES:
        raise LimitError(f"the net exceeds the size limit of {limits.MAX_NET_BYTES // limits.MIB} MiB.")
    if not xml_parsing.has_xml_signature(data):
        raise InputError("this is not a PNML or BPMN file: it is not XML. Export the model as PNML or BPMN.")
    try:
        root = etree.fromstring(data, etree.XMLParser(**xml_parsing.SAFE_PARSER_OPTIONS))
    except etree.XMLSyntaxError as error:
        raise xml_parsing.to_input_error(error) from None
    xml_parsing.reject_entities(root)
    if root.xpath("boolean(" + "/*" * (limits.MAX_NET_NESTING_DEPTH + 1) + ")"):
        raise LimitError(f"the XML is nested deeper than the limit of {limits.MAX_NET_NESTING_DEPTH} levels.")
    root_tag = xml_parsing.get_local_name(root)
    if root_tag not in NET_ROOT_TAGS:
        raise InputError(f"this is not a PNML or BPMN file: its root element is <{root_tag}>.")
    return finalize_net(read_pnml(root) if root_tag == "pnml" else read_bpmn(root, options.pool), options)


def finalize_net(builder: NetBuilder, options: NetOptions = DEFAULT_NET_OPTIONS) -> PetriNet:
    """Normalize labels and lifecycle suffixes as the log reader does, apply `options`, and build the net."""
    silent_labels = set(map(value_parsing.normalize_label, options.silent_labels))
    file_labels = {value_parsing.normalize_label(transition.label or "") for transition in builder.transitions}
    names_and_suffixes, resolved_labels = lifecycle.split_lifecycle_suffixes(file_labels), dict[str, str | None]()
    for label in sorted(file_labels):
        name, suffix = names_and_suffixes.get(label, (label, None))
        if not label or {label, name} & silent_labels:
            resolved_labels[label] = None
        elif SILENT_LABEL_PATTERN.fullmatch(label):
            resolved_labels[label] = None
            builder.notes.append(f"Transitions named '{label}' are silent.")
        elif suffix and lifecycle.is_completion(suffix):
            resolved_labels[label] = name
            builder.notes.append(f"The suffix '+{suffix}' is removed from labels.")
        elif suffix:
            resolved_labels[label] = None
            builder.notes.append(f"'+{suffix}' transitions are silent: only completed activities count as steps.")
        else:
            resolved_labels[label] = label
    for label in sorted(silent_labels - file_labels - {name for name, _ in names_and_suffixes.values()}):
        builder.notes.append(f"No transition has the silent label '{label}'.")
    label_map = {
        value_parsing.normalize_label(label): value_parsing.normalize_label(activity)
        for label, activity in options.labels.items()
    }
    if label_map and not label_map.keys() & {*resolved_labels, *resolved_labels.values()}:
        raise InputError(
            "the first column of the label map contains no label of the net. "
            "Put the net's label first and the log's activity second."
        )
    resolved_labels = {
        label: label_map.get(label) or label_map.get(name or "", name) for label, name in resolved_labels.items()
    }
    builder.transitions = [
        transition._replace(label=resolved_labels[value_parsing.normalize_label(transition.label or "")])
        for transition in builder.transitions
    ]
    silent_element_ids = {
        transition.element_ids[0]
        for transition in builder.transitions
        if transition.label is None and transition.element_ids
    }
    shapes = [
        replace(shape, kind="silent")
        if shape.id in silent_element_ids and SILENT_LABEL_PATTERN.fullmatch(shape.label)
        else shape
        for shape in builder.diagram.shapes
    ]
    builder.diagram = replace(builder.diagram, shapes=tuple(shapes))
    return replace(builder.build_net(), pool=options.pool)
