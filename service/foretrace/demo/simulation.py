"""A simulator of a synthetic insurance claims process, with two Petri nets of that process.

The process has rework loops, concurrent activities and business hours. The case attributes affect both the control flow
and the durations.
"""

import math
import random
from datetime import UTC, datetime, timedelta

import polars as pl
from lxml import etree

ATTRIBUTES = ("amount", "channel")
FIRST_DAY = datetime(2026, 1, 5, tzinfo=UTC)  # a Monday
OPENING_HOUR = 9
BUSINESS_HOURS_PER_DAY = 8


def simulate_claims(case_count: int, seed: int = 0, days: float = 300, has_drift: bool = False) -> pl.DataFrame:
    """Return a log of `case_count` finished claims that arrive uniformly over `days` calendar days.

    With `has_drift`, fraud reviews are more frequent and payments take longer.
    """
    rng, rows = random.Random(seed), []
    arrivals = sorted(rng.uniform(0, days * 5 / 7 * BUSINESS_HOURS_PER_DAY) for _ in range(case_count))
    for case_number, arrival_hours in enumerate(arrivals, 1):
        amount, channel = round(rng.lognormvariate(7, 1.1), 2), rng.choices(["web", "phone", "broker"], [5, 3, 2])[0]
        for activity, hours in sorted(_simulate_claim(rng, amount, channel, has_drift), key=lambda step: step[1]):
            rows.append((f"C-{case_number}", activity, _to_timestamp(arrival_hours + hours), amount, channel))
    return pl.DataFrame(rows, ["case_id", "activity", "timestamp", *ATTRIBUTES], orient="row")


def truncate_log(log: pl.DataFrame, running_fraction: float) -> pl.DataFrame:
    """Truncate `log` at the last case start at which at least `running_fraction` of the started cases were running."""
    spans = log.group_by("case_id").agg(start=pl.col("timestamp").min(), end=pl.col("timestamp").max())
    starts, ends = spans["start"].sort(), spans["end"].sort()
    running_fractions = 1 - ends.search_sorted(starts, side="right") / pl.int_range(1, len(starts) + 1, eager=True)
    return log.filter(pl.col("timestamp") <= starts.filter(running_fractions >= running_fraction).max())


def simulate_backlog(case_count: int = 1500, seed: int = 1) -> pl.DataFrame:
    """Return an export of the claims that are open on a Wednesday morning, under a higher arrival rate than usual."""
    log, export_time = simulate_claims(case_count, seed, days=100), pl.lit(FIRST_DAY + timedelta(days=86, hours=11))
    return log.filter(pl.col("timestamp") <= export_time, pl.col("timestamp").max().over("case_id") > export_time)


def _simulate_claim(rng: random.Random, amount: float, channel: str, has_drift: bool) -> list[tuple[str, float]]:
    """Return `(activity, business hours from the claim's arrival to the activity's completion)` pairs."""
    steps = [("Register claim", 0.0)]

    def append_step(activity: str, median_hours: float, start_hours: float | None = None) -> None:
        start = max(hours for _, hours in steps) if start_hours is None else start_hours
        steps.append((activity, start + rng.lognormvariate(math.log(median_hours), 0.5)))

    while rng.random() < {"web": 0.3, "phone": 0.55, "broker": 0.08}[channel] / len(steps) ** 0.5:
        append_step("Request documents", 2)
        append_step("Receive documents", 22)
        if rng.random() < 0.08:
            append_step("Withdraw claim", 10)
            return steps
    documents_complete_hours = steps[-1][1]
    append_step("Check policy", 4, documents_complete_hours)
    is_large = amount * rng.lognormvariate(0, 0.2) > 2500
    append_step("Inspect on site" if is_large else "Assess damage", 30 if is_large else 6, documents_complete_hours)
    is_reviewed = rng.random() < (0.5 if has_drift else 0.25 if is_large else 0.04)
    if is_reviewed:
        append_step("Review for fraud", 28)
    is_rejected = rng.random() < (0.6 if is_reviewed else 0.1)
    if is_rejected:
        append_step("Reject claim", 3)
        if rng.random() < 0.3:
            append_step("Handle appeal", 40)
            is_rejected = rng.random() < 0.5
    if not is_rejected:
        append_step("Approve claim", 8 if is_large else 2)
        approval_hours = steps[-1][1]
        append_step("Notify customer", 2, approval_hours)
        append_step("Pay claim", 20 if has_drift else 7, approval_hours)
    append_step("Close claim", 3)
    return steps


def _to_timestamp(business_hours: float) -> datetime:
    """Convert business hours since `FIRST_DAY` to a timestamp."""
    day, hour = divmod(business_hours, BUSINESS_HOURS_PER_DAY)
    week, weekday = divmod(day, 5)
    return FIRST_DAY + timedelta(weeks=week, days=weekday, seconds=round(3600 * (OPENING_HOUR + hour)))


# (label, input places, output places) of each transition. An empty label is a silent transition.
_COMMON_TRANSITIONS = [
    ("Register claim", "start", "registered"),
    ("Check policy", "unchecked", "checked"),
    ("Assess damage", "unassessed", "assessed"),
    ("Inspect on site", "unassessed", "assessed"),
    ("Approve claim", "reviewed", "unpaid untold"),
    ("Pay claim", "unpaid", "paid"),
    ("Notify customer", "untold", "told"),
    ("Close claim", "paid told", "end"),
    ("Reject claim", "reviewed", "rejected"),
    ("Close claim", "rejected", "end"),
    ("", "checked assessed", "reviewed"),
    ("", "registered", "unchecked unassessed"),
]
NETS = {
    "good": [
        *_COMMON_TRANSITIONS,
        ("Request documents", "registered", "asked"),
        ("Receive documents", "asked", "answered"),
        ("", "answered", "registered"),
        ("Withdraw claim", "answered", "end"),
        ("Review for fraud", "checked assessed", "reviewed"),
        ("Handle appeal", "rejected", "appealed"),
        ("Approve claim", "appealed", "unpaid untold"),
        ("Close claim", "appealed", "end"),
    ],
    # Lacks rework and appeals, and allows paying a claim twice or without any checks.
    "bad": [
        *_COMMON_TRANSITIONS,
        ("Pay claim", "paid", "paid"),
        ("", "registered", "reviewed"),
        ("Archive claim", "rejected", "end"),
    ],
}


def build_pnml(name: str) -> bytes:
    """Serialize `NETS[name]` as PNML."""
    root = etree.Element("pnml")
    net = etree.SubElement(root, "net", id=name, type="http://www.pnml.org/version-2009/grammar/ptnet")
    page = etree.SubElement(net, "page", id="page")
    for place in dict.fromkeys(
        place for _, *place_lists in NETS[name] for place_list in place_lists for place in place_list.split()
    ):
        etree.SubElement(page, "place", id=place)
    for index, (label, input_places, output_places) in enumerate(NETS[name]):
        transition = etree.SubElement(page, "transition", id=f"t{index}")
        etree.SubElement(etree.SubElement(transition, "name"), "text").text = label
        input_arcs = [(place, f"t{index}") for place in input_places.split()]
        output_arcs = [(f"t{index}", place) for place in output_places.split()]
        for source, target in input_arcs + output_arcs:
            etree.SubElement(page, "arc", id=f"{source}-{target}", source=source, target=target)
    return etree.tostring(root, pretty_print=True, xml_declaration=True, encoding="UTF-8")
