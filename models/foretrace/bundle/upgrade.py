"""Convert manifests of older formats to the current format when they are read."""

import re
from typing import Any

from foretrace.eventlog import lifecycle

JsonObject = dict[str, Any]
_STRING_LITERAL = r"""(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")"""


def upgrade_manifest(manifest: JsonObject) -> JsonObject:
    return _upgrade_format_1(manifest) if manifest["format"] == 1 else manifest


def _upgrade_format_1(manifest: JsonObject) -> JsonObject:
    """Add the settings that format 1 had in code. The stored graphs depend on these constants: never change them."""
    manifest |= {"format": 2, "id": "", "held_back": []}
    for component in filter(None, (manifest["predictor"], manifest["variants"])):
        component["format"] = 1
        # `created_at` is an upper bound on the end of the log.
        component["log"] |= {"ends_at": manifest["created_at"], "activity_shares": {}}
        component["log"]["log_duration"] = None
    if predictor := manifest["predictor"]:
        schema = predictor["encoding"]
        schema["dialect"] = _parse_format_1_dialect(schema, " ".join(predictor["log"]["notes"]))
        activity_count = len(schema["activities"])
        summary = [
            *({"name": name} for name in ("wait", "elapsed", "gap", "length", "hour", "weekday")),
            {"name": "quantities", "width": len(schema["quantities"]), "absent": -1000},
            {"name": "counts", "width": min(400, activity_count)},
            {"name": "recency", "width": min(40, activity_count), "unit_seconds": schema["typical_seconds"] / 4},
        ]
        schema["inputs"] = {"window": schema.pop("window"), "step_divisor": 8, "summary": summary}
        default_network = {"encoder": "summary", "embedding": 32, "layers": 1, "encoder_units": 64, "dropout": 0.2}
        default_network["decoder_units"] = 96 if activity_count > 100 else 64
        paper_network = {"encoder": "sequence", "embedding": None, "layers": 5, "encoder_units": 200, "dropout": 0}
        paper_network["decoder_units"] = 200
        predictor["network"] = (paper_network if predictor["preset"] == "paper" else default_network) | {
            "mixer_units": 192
        }
        if metrics := predictor["figures"]:
            metrics["by_duration"] = [
                {"longest_seconds": None, "cases": metrics["cases"], "by_case": metrics["by_case"]}
            ]
        # Format 1 stored no activity fractions. Assume 0.2 as a lower bound for the three most frequent activities.
        predictor["log"]["activity_shares"] = dict.fromkeys(schema["activities"][:3], 0.2)
    return manifest


def _parse_format_1_dialect(schema: JsonObject, notes: str) -> JsonObject:
    """Parse the dialect from the notes, which are the only record in format 1 of how the log was read."""
    column_match = re.match(r"Case: '(.*?)'\. Activity: '(.*?)'\. Time: '(.*?)'\.", notes)
    date_order_match = re.search(r"the (day|month) first", notes)
    columns = (
        {"case": [column_match[1]], "activity": [column_match[2]], "time": column_match[3]} if column_match else {}
    )
    if lifecycle_match := re.search(r"'([^']*)' does not hold starts", notes):
        columns["lifecycle"] = lifecycle_match[1]
    return {
        "columns": columns,
        "day_first": date_order_match and date_order_match[1] == "day",
        "folds_lifecycle": schema.pop("folds_lifecycle"),
        "keeps_suffixes": bool(lifecycle.split_lifecycle_suffixes(schema["activities"])),
    }


def add_run_options(manifest: JsonObject) -> JsonObject:
    """Derive `options` for each component that was stored without it. `accept` cannot be derived."""
    predictor = manifest["predictor"]
    for component in filter(None, (predictor, manifest["variants"])):
        if "options" in component:
            continue
        notes = component["log"]["notes"]
        encoding = predictor["encoding"] if predictor else {"dialect": {"columns": _parse_columns(notes)}}
        activities = component["encoding"]["activities"] if component is predictor else component["activities"]
        dialect = encoding.get("dialect", {})
        if component is not predictor or component["format"] == 1:
            dialect = dialect | _parse_running_rule(notes, activities)
        is_supervised_only = predictor and all(stage["name"] != "adversarial" for stage in predictor["stages"])
        component["options"] = {
            "dialect": dialect,
            "timezone": encoding.get("timezone"),
            "all_finished": "Every case is taken as finished." in notes,
            "adversarial": "off" if is_supervised_only else "auto",
            "hindsight_attributes": None,
        }
    return manifest


def _parse_columns(notes: list[str]) -> JsonObject:
    """Parse the first note, such as `Case: 'order' with 'line'. Activity: 'step'. Time: 'date' with 'clock'.`"""
    pattern = rf"(Case|Activity|Time|Lifecycle): ({_STRING_LITERAL}(?: with {_STRING_LITERAL})*)\."
    columns: JsonObject = {}
    for role, literals in re.findall(pattern, "".join(notes[:1])):
        names = [_parse_literal(literal) for literal in re.findall(_STRING_LITERAL, literals)]
        if role in ("Case", "Activity"):
            columns[role.lower()] = names
        else:
            columns |= zip((role.lower(), "clock"), names, strict=False)
    return columns


def _parse_literal(literal: str) -> str:
    """Undo the escapes of `repr`."""
    return literal[1:-1].encode("latin-1", "backslashreplace").decode("unicode_escape", "replace")


def _parse_running_rule(notes: list[str], activities: list[str]) -> JsonObject:
    """Parse `running_column` and `end_activities` from the note that counts the running cases."""
    rule: JsonObject = {"running_column": None, "end_activities": []}
    for note in notes:
        if match := re.fullmatch(r"[0-9,]+ cases are running, as '(.*)' says\.", note):
            rule["running_column"] = match[1]
        elif match := re.fullmatch(r"[0-9,]+ cases are running: they have no (.*)\.", note):
            # The separator " or " can also occur within a name, so known names match first, longest first.
            alternatives = [*map(re.escape, sorted(activities, key=len, reverse=True)), ".+?"]
            rule["end_activities"] = re.findall(f"({'|'.join(alternatives)})(?: or |$)", match[1])
    return rule
