"""XML parsing options and helpers. Entity expansion, DTD loading and network access are disabled."""

from typing import IO, Any

from lxml import etree

from foretrace.core.errors import InputError

Element = etree._Element
SAFE_PARSER_OPTIONS: dict[str, Any] = {
    "resolve_entities": False,
    "load_dtd": False,
    "no_network": True,
    "remove_comments": True,
    "remove_pis": True,
    "remove_blank_text": True,
}


def get_local_name(element: Element) -> str:
    """Return the tag of `element` without its namespace."""
    return str(element.tag).rpartition("}")[2]


def has_xml_signature(head: bytes) -> bool:
    """Return whether `head` starts with `<` in UTF-8 or UTF-16, after any byte order mark and whitespace."""
    return head[:256].lstrip(b"\xef\xbb\xbf\xff\xfe\0 \t\r\n").startswith(b"<")


def read_root_name(stream: IO[bytes]) -> str | None:
    """Return the local name of the root element, or None if `stream` is not XML."""
    try:
        return get_local_name(next(iter(etree.iterparse(stream, events=["start"], **SAFE_PARSER_OPTIONS)))[1])
    except (etree.XMLSyntaxError, StopIteration):
        return None


def reject_entities(element: Element) -> None:
    """Raise an `InputError` if the document declares entities, which would be silently omitted from names."""
    dtd = element.getroottree().docinfo.internalDTD
    if dtd is not None and dtd.entities():
        raise InputError("the file declares XML entities, which are never expanded. Save it without its DOCTYPE.")


def to_input_error(error: etree.XMLSyntaxError) -> InputError:
    return InputError(f"the XML is not well formed: {error.msg}.")
