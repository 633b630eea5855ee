"""Attribute selection, type inference and target leakage detection."""

from datetime import timedelta

import polars as pl
import pytest

from foretrace.core.errors import InputError
from foretrace.demo.simulation import simulate_claims, truncate_log
from foretrace.eventlog import attributes
from foretrace.survival.censoring import read_censored_log

TIME = pl.col("timestamp")


@pytest.mark.parametrize("text", ["1,234", "1.234"])
def test_select_attributes_rejects_ambiguous_number_that_reader_accepts(text):
    log = read_censored_log(
        simulate_claims(5).with_columns(amount=pl.when(case_id="C-1").then(pl.lit(text)).otherwise(pl.lit("950")))
    )
    with pytest.raises(InputError, match="decimal mark or a thousands separator"):
        attributes.select_attributes(log, ["amount"], ["amount"])


def test_profile_attributes_infers_kind_and_leakage_from_values():
    frame = simulate_claims(400).with_columns(
        clerk=10_861 + 31 * (pl.int_range(pl.len()) % 9),
        closed=TIME.max().over("case_id"),
        due=TIME.min().over("case_id") + pl.duration(days=10),
        hours=(TIME.max() - TIME.min()).over("case_id").dt.total_hours(),
        path=pl.col("activity").str.join().over("case_id"),
    )
    profiles = {profile.name: profile for profile in attributes.profile_attributes(read_censored_log(frame))}
    kinds = [profiles[name].kind for name in ("amount", "channel", "clerk", "due")]
    assert kinds == ["quantity", "category", "category", "time"]
    assert {name for name, profile in profiles.items() if profile.gives_away_end} == {"closed", "hours"}
    assert {name for name, profile in profiles.items() if profile.hindsight} == {"closed", "hours", "path"}


def test_profile_attributes_detects_leakage_in_any_column_type():
    days = (TIME.max() - TIME.min()).over("case_id").dt.total_days()
    is_paid = (pl.col("activity") == "Pay claim").any().over("case_id")
    complete_frame = simulate_claims(2000, days=120).with_columns(
        days_open=days,
        made_sla=days < 5,
        outcome=pl.when(is_paid).then(pl.lit("paid")).otherwise(pl.lit("not paid")),
        closed=TIME.max().over("case_id"),
        resolved=TIME.get(pl.len() - 2).over("case_id"),
    )
    profiles = {profile.name: profile for profile in attributes.profile_attributes(read_censored_log(complete_frame))}
    assert {name for name, profile in profiles.items() if profile.gives_away_end} == {
        "days_open",
        "made_sla",
        "closed",
        "resolved",
    }
    assert "will reach" in profiles["outcome"].hindsight

    export = truncate_log(complete_frame, 0.07)
    is_closed = pl.col("closed") <= export["timestamp"].max()
    ticket_frame = export.select(
        *export.columns[:5],
        closed_at=pl.when(is_closed).then(pl.col("closed").dt.strftime("%d/%m/%Y %H:%M")).otherwise(pl.lit("?")),
        closed_code=pl.when(is_closed).then(pl.col("case_id").str.tail(1)),
        state=pl.when(is_closed).then(pl.lit("done")).otherwise(pl.lit("busy")),
        due=TIME.min().over("case_id") + timedelta(10),
    )
    leaking_names = {
        profile.name for profile in attributes.profile_attributes(read_censored_log(ticket_frame)) if profile.hindsight
    }
    assert leaking_names == {"closed_at", "closed_code", "state"}
