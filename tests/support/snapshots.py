"""Snapshots of public and stored names. After an intended change, run the test with UPDATE_SNAPSHOTS=1."""

import json
import os

from tests.support.samples import DATA_DIRECTORY


def assert_matches_snapshot(name, value):
    path = DATA_DIRECTORY / "snapshots" / f"{name}.json"
    if os.environ.get("UPDATE_SNAPSHOTS"):
        path.write_text(json.dumps(value, indent=1, sort_keys=True) + "\n")
    assert json.loads(json.dumps(value)) == json.loads(path.read_text())


def strip_documentation(node):
    """Remove the descriptive text and examples from a JSON schema. A property with such a name is kept."""
    if isinstance(node, list):
        return [strip_documentation(item) for item in node]
    if not isinstance(node, dict):
        return node
    return {
        key: strip_documentation(value)
        for key, value in node.items()
        if key not in ("example", "examples") or (isinstance(value, dict) and "type" in value)
        if key not in ("description", "summary", "title") or not isinstance(value, str)
    }
