"""Merging of options with manifests that earlier releases stored, and the compatibility check."""

import json
from dataclasses import replace

import polars as pl
import pytest

from foretrace.bundle.manifest import Bundle, Manifest
from foretrace.bundle.store import ModelStore
from foretrace.core.errors import InputError
from foretrace.demo.simulation import simulate_claims
from foretrace.eventlog.dialect import ColumnMapping
from foretrace.eventlog.options import LogOptions
from foretrace.survival.censoring import read_censored_log
from foretrace.training.compatibility import add_retired_activities, find_breaking_changes
from foretrace.training.data.feature_selection import FeatureSelection, select_features
from foretrace.training.drop_list import DropList
from foretrace.training.inheritance import OptionInheritance
from foretrace.training.options import TrainOptions
from tests.support.samples import DATA_DIRECTORY, replace_schema_fields

FRAME = simulate_claims(60)


def load_release(release="format-2", notes=None, **manifest_fields):
    bundle = ModelStore(DATA_DIRECTORY / "releases" / release).load_bundle("claims", "1")
    manifest_json = json.loads((DATA_DIRECTORY / "releases" / release / "models/claims/1/manifest.json").read_text())
    for component in ("predictor", "variants"):
        manifest_json[component]["log"]["notes"] = notes or manifest_json[component]["log"]["notes"]
    return Bundle("claims", "1", Manifest.from_json(json.dumps(manifest_json | manifest_fields).encode()), bundle.files)


def merge_log_options(bundle, log_options=None, **options):
    return OptionInheritance(bundle, TrainOptions(**options), print).merge_log_options(log_options or LogOptions())


def select_inherited_features(bundle, frame=FRAME, **options):
    inheritance = OptionInheritance(bundle, TrainOptions(**options), print)
    log = read_censored_log(frame, inheritance.merge_log_options(LogOptions()))
    return select_features(log, inheritance.merge_train_options(log), print)


@pytest.mark.parametrize(
    ("options", "changes"),
    [
        ({}, {}),
        ({"attributes": ("Amount",)}, {}),
        ({"categories": ("Amount",)}, {"categories": ("channel", "amount"), "quantities": ()}),
        ({"milestones": ("pay claim",)}, {"milestones": ("Approve claim", "Pay claim")}),
        ({"holidays": "DE-BY"}, {"holidays": "DE-BY"}),
        ({"drop": ("holidays", "attribute=Channel")}, {"holidays": None, "categories": ()}),
        ({"drop": ("milestone=approve claim",)}, {"milestones": ()}),
        ({"drop": ("milestone",), "milestones": ("Pay claim",)}, {"milestones": ("Pay claim",)}),
        ({"drop": ("all",)}, vars(FeatureSelection())),
        ({"only": "variants"}, vars(FeatureSelection())),
    ],
)
def test_inheritance_merges_explicit_and_dropped_options(options, changes):
    inherited = FeatureSelection(("channel",), ("amount",), ("Approve claim",), "NL")
    assert select_inherited_features(load_release(), **options) == replace(inherited, **changes)


def test_inheritance_keeps_activity_spelling():
    frame = FRAME.with_columns(pl.col("activity").str.to_uppercase())
    assert select_inherited_features(load_release(), frame).milestones == ("Approve claim",)


def test_inheritance_exempts_only_previous_attributes_from_leakage_check():
    frame = FRAME.with_columns(channel=pl.col("timestamp").max().over("case_id")).with_columns(closed_at="channel")
    assert select_inherited_features(load_release(), frame).categories == ("channel",)
    for options in ({"attributes": ("closed_at",)}, {"drop": ("allow-hindsight",)}):
        with pytest.raises(InputError, match="leaks the case's end time"):
            select_inherited_features(load_release(), frame, **options)


@pytest.mark.parametrize(
    ("release", "only", "note", "expected"),
    [
        ("format-2", None, "Every case is taken as finished.", (True, (), None)),
        ("format-2", "variants", "1,204 cases are running, as 'is open' says.", (False, (), "is open")),
        ("format-1", None, "7 cases are running: they have no Pay claim or End.", (False, ("Pay claim", "End"), None)),
    ],
)
def test_inheritance_derives_running_rule_from_notes(release, only, note, expected):
    bundle = load_release(release, [note])
    for log_options, expected_rule in (
        (merge_log_options(bundle, only=only), expected),
        (
            merge_log_options(bundle, only=only, drop=("all-finished", "end-activity", "running-column")),
            (False, (), None),
        ),
        (merge_log_options(bundle, LogOptions(running_column="open"), only=only), (False, (), "open")),
    ):
        assert (log_options.all_finished, log_options.end_activities, log_options.running_column) == expected_rule


def test_inheritance_derives_columns_without_predictor():
    note = """Case: 'größe' with "it's". Activity: 'a\\\\b'. Time: 'date' with 'clock'. Lifecycle: '状態'."""
    bundle = load_release(notes=[note], predictor=None)
    expected = ColumnMapping(case=("größe", "it's"), activity=("a\\b",), time="date", clock="clock", lifecycle="状態")
    assert merge_log_options(bundle).default_dialect.columns == expected
    assert merge_log_options(bundle, drop=("clock-column",)).default_dialect.columns == replace(expected, clock=None)


@pytest.mark.parametrize("entry", ["milestones", "holidays=NL", ""])
def test_drop_list_rejects_invalid_entry(entry):
    with pytest.raises(InputError, match="--drop"):
        DropList([entry])


def test_find_breaking_changes_ignores_dropped_options():
    current = load_release()
    new = replace_schema_fields(current, milestones=[], quantities=[])
    assert len(find_breaking_changes(new, current, DropList(["milestone=Other"]))) == 2
    assert not find_breaking_changes(new, current, DropList(["milestone=Approve claim", "attribute"]))
    assert "no variants component" in find_breaking_changes(load_release(variants=None), current, DropList([]))[0]


def test_retired_activities_persist_until_seen_again_or_dropped():
    schema = replace_schema_fields(load_release(), activities=["Open", "Close"]).predictor.encoding
    previous = replace_schema_fields(load_release(), activities=["Open", "Audit"], retired_activities=["close", "Fax"])
    for entries, expected in (([], ["Audit", "Fax"]), (["activity=Fax"], ["Audit"])):
        merged = add_retired_activities(schema, previous.predictor.encoding, DropList(entries))
        assert merged.retired_activities == expected
