"""RFC 9557 timestamps: RFC 3339 followed by a bracketed time zone and tags. Does not import polars."""

import re
from datetime import datetime, timedelta, timezone

from foretrace.core.errors import InputError
from foretrace.eventlog import value_parsing

# Valid for both `re` and polars. `u-ca` only selects a display calendar, so it is the one critical tag that is
# supported; section 3.3 requires that a timestamp with any other critical tag is rejected.
PATTERN = (
    r"^(?P<body>[^\[]+)"
    r"(?:\[(?P<critical>!)?(?P<zone_name>[a-zA-Z_+-][^\[\]=]*)\])?"
    r"(?:\[(?:!u-ca|[a-z_][a-z0-9_-]*)=[a-zA-Z0-9-]+\])*$"
)
UNKNOWN_LOCAL_OFFSET = r"(?:[zZ]|-00:00)$"  # a UTC instant, which is consistent with every time zone (section 2)
_PATTERN = re.compile(PATTERN)


def parse_timestamp(text: str) -> datetime:
    """Parse an ISO 8601 timestamp with an optional RFC 9557 suffix. The result is naive or has a fixed offset.

    An explicit offset takes precedence over the time zone. If the zone is critical (`[!zone]`), both must agree.
    """
    match = _PATTERN.fullmatch(text)
    body = match["body"].strip().upper() if match else ""
    try:
        timestamp = datetime.fromisoformat(body)
    except ValueError:
        raise InputError(
            f"'{text[:100]}' is not an RFC 3339 or RFC 9557 timestamp, "
            "such as 2026-03-02T09:00:00Z or 2026-03-02T10:00:00+01:00[Europe/Berlin]."
        ) from None
    if not match or not match["zone_name"] or (timestamp.tzinfo and not match["critical"]):
        return timestamp
    if (zone := value_parsing.find_timezone(match["zone_name"])) is None:
        raise InputError(f"'{text[:100]}' has an unknown time zone. Use an IANA name, such as Europe/Berlin.")
    local = timestamp.replace(tzinfo=zone)
    if timestamp.tzinfo is None:
        return timestamp.replace(tzinfo=timezone(local.utcoffset() or timedelta()))
    zone_offsets = (local.utcoffset(), local.replace(fold=1).utcoffset())
    if timestamp.utcoffset() not in zone_offsets and not re.search(UNKNOWN_LOCAL_OFFSET, body):
        raise InputError(f"the UTC offset in '{text[:100]}' contradicts its critical time zone. Correct either one.")
    return timestamp
