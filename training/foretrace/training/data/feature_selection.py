"""Validates the attributes, milestones and holiday calendar in `TrainOptions` against the log."""

import difflib
from dataclasses import dataclass

from foretrace.core.errors import InputError
from foretrace.core.progress import LogCallback
from foretrace.evaluation.survival_labels import SurvivalTarget
from foretrace.eventlog import attributes, column_aliases, value_parsing
from foretrace.eventlog.attributes import AttributeProfile
from foretrace.eventlog.label_normalization import find_activity
from foretrace.eventlog.log import EventLog
from foretrace.training.data.public_holidays import list_holiday_days
from foretrace.training.data.split import MIN_CASE_COUNT
from foretrace.training.options import TrainOptions


@dataclass(frozen=True)
class FeatureSelection:
    categories: tuple[str, ...] = ()
    quantities: tuple[str, ...] = ()
    milestones: tuple[str, ...] = ()
    holidays: str | None = None

    def select_attributes(self, log: EventLog) -> EventLog:
        """Return `log` with only the selected attribute columns."""
        return attributes.select_attributes(log, [*self.categories, *self.quantities], self.quantities)


def select_features(log: EventLog, options: TrainOptions, log_message: LogCallback) -> FeatureSelection:
    """Return the validated selection, and log each attribute's kind. Raise `InputError` for an invalid option."""
    names = list(dict.fromkeys([*options.attributes, *options.categories, *options.quantities]))
    for name in names:
        if not column_aliases.match_name(log.attributes.columns, name):
            raise InputError(
                f"'{name}' cannot be an attribute: the log has no such column with values. "
                f"Available columns: {', '.join(log.attributes.columns) or 'none'}."
            )
    list_holiday_days(options.holidays, log)  # reject an unknown country before training starts
    kinds = {}
    for profile in attributes.profile_attributes(attributes.select_attributes(log, names)):
        kinds[profile.name] = _resolve_attribute_kind(profile, options)
        leakage_warning = f" Warning: {profile.hindsight}." if profile.hindsight else ""
        log_message(f"Attribute '{profile.name}' is a {kinds[profile.name]}.{leakage_warning}")
    return FeatureSelection(
        categories=tuple(name for name in names if kinds[name] == "category"),
        quantities=tuple(name for name in names if kinds[name] == "quantity"),
        milestones=tuple(dict.fromkeys(_resolve_milestone(log, name) for name in options.milestones)),
        holidays=options.holidays,
    )


def _resolve_milestone(log: EventLog, name: str) -> str:
    activities = log.activities.unique().sort().to_list()
    if (activity := find_activity(name, activities)) is None:
        close_matches = difflib.get_close_matches(value_parsing.normalize_label(name), activities, 1)
        hint = f" Did you mean '{close_matches[0]}'?" if close_matches else ""
        raise InputError(f"--milestone '{name}' is not an activity of the log.{hint}")
    if (case_count := SurvivalTarget.from_log(log, activity).count_uncensored_cases()) < MIN_CASE_COUNT:
        raise InputError(
            f"--milestone '{name}': it follows another step in {case_count} cases, "
            f"and at least {MIN_CASE_COUNT} are required."
        )
    return activity


def _resolve_attribute_kind(profile: AttributeProfile, options: TrainOptions) -> str:
    """Return "category" or "quantity". Raise `InputError` for target leakage or a date column, unless allowed."""
    is_leakage_allowed = options.allow_hindsight or profile.name in options.leakage_exempt_attributes
    if profile.gives_away_end and not is_leakage_allowed:
        raise InputError(
            f"attribute '{profile.name}' leaks the case's end time: {profile.hindsight}. "
            "A running case will not have this value. "
            "Remove the attribute, or pass --allow-hindsight if it is known when a case starts."
        )
    if profile.name in options.categories:
        return "category"
    if profile.name in options.quantities or profile.kind == "quantity":
        return "quantity"
    if profile.kind == "time" and not is_leakage_allowed:
        raise InputError(
            f"attribute '{profile.name}' contains dates, which do not generalize to future cases. Remove the attribute."
        )
    return "category"
