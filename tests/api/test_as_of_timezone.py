"""The time zone of a naive `as_of` in `Model.predict_log`."""

from datetime import UTC, datetime

from foretrace import api
from foretrace.eventlog.options import LogOptions

LOG_CSV = "case_id,activity,timestamp\nA,Register claim,2026-03-02T08:00:00Z\n"
AS_OF = datetime(2026, 3, 2, 9, tzinfo=UTC)


def test_predict_log_reads_naive_as_of_in_timezone_option(trained_store_directory, tmp_path):
    (tmp_path / "log.csv").write_text(LOG_CSV)
    rows = api.load("claims", store=trained_store_directory).predict_log(
        tmp_path / "log.csv", as_of=datetime(2026, 3, 2, 10), reading=LogOptions(timezone="Europe/Berlin")
    )
    assert rows["as_of"][0] == AS_OF
