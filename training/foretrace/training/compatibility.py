"""Keeps a new version compatible with the requests that the current version accepts."""

from foretrace.bundle.manifest import Bundle
from foretrace.bundle.schema import EncodingSchema
from foretrace.eventlog import label_normalization
from foretrace.eventlog.label_normalization import find_activity
from foretrace.training.drop_list import DropList


def add_retired_activities(
    schema: EncodingSchema, previous_schema: EncodingSchema, drop_list: DropList
) -> EncodingSchema:
    """Return `schema` with the activities that `previous_schema` accepts in `outcomes` and the new log lacks."""
    active_keys = set(map(label_normalization.compute_activity_key, schema.activities))
    accepted_activities = drop_list.filter_values(
        "activity", [*previous_schema.labels, *previous_schema.retired_activities]
    )
    retired_activities = [
        activity
        for activity in accepted_activities
        if label_normalization.compute_activity_key(activity) not in active_keys
    ]
    return schema.replace_fields(retired_activities=retired_activities)


def find_breaking_changes(new_bundle: Bundle, current_bundle: Bundle, drop_list: DropList) -> list[str]:
    """Return a reason for each request feature of `current_bundle` that is in neither `new_bundle` nor `drop_list`."""
    reasons = [
        f"It has no {component} component, which version {current_bundle.version} has."
        for component in ("predictor", "variants")
        if getattr(current_bundle.manifest, component) and not getattr(new_bundle.manifest, component)
    ]
    if not (new_bundle.manifest.predictor and current_bundle.manifest.predictor):
        return reasons
    schema, previous_schema = new_bundle.predictor.encoding, current_bundle.predictor.encoding
    for name in drop_list.filter_values("milestone", previous_schema.milestones):
        if find_activity(name, schema.milestones) is None:
            reasons.append(
                f"It lacks the milestone '{name}' of version {current_bundle.version}, so \"until\" would be rejected. "
                f"To remove the milestone, train with --drop 'milestone={name}'."
            )
    for name in drop_list.filter_values("attribute", [*previous_schema.categories, *previous_schema.quantities]):
        if name not in schema.categories and name not in schema.quantities:
            reasons.append(
                f"It lacks the attribute '{name}' of version {current_bundle.version}, so its values would be ignored. "
                f"To remove the attribute, train with --drop 'attribute={name}'."
            )
    return reasons
