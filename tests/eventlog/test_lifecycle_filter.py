"""Detection of the lifecycle column, and filtering of events by their transition."""

from datetime import datetime, timedelta

from tests.support.samples import format_csv

START_TIME = datetime(2024, 3, 13, 6)


def test_read_log_treats_aborted_case_as_finished(read_files):
    rows = []
    for case in range(60):
        last_events = [("Pay", "start"), ("Pay", "pi_abort" if case == 59 else "complete")]
        for hour, step in enumerate([("Open", "complete"), *last_events]):
            rows.append([case, *step, START_TIME + timedelta(case, hours=hour)])
    header = ["case", "activity", "lifecycle", "time"]
    assert not read_files(format_csv([header, *rows])).is_running.any()
    assert read_files(format_csv([header, *rows[:-1]])).is_running.nonzero()[0].tolist() == [59]


def test_read_log_does_not_treat_case_status_as_lifecycle(read_files):
    rows = [
        [case, name, "Completed" if name == "c" else "Started", START_TIME + timedelta(case, hours=hour)]
        for case in range(5)
        for hour, name in enumerate("abc")
    ]
    assert len(read_files(format_csv([["case", "activity", "status", "time"], *rows])).times) == 15


def test_read_log_keeps_all_events_if_lifecycle_column_has_other_values(read_files):
    log = read_files("case,activity,time,lifecycle:transition\n1,a,2024-03-01,In Progress\n1,a,2024-03-02,Completed\n")
    assert (len(log.times), log.dialect.folds_lifecycle) == (2, False)


def test_read_log_merges_start_into_completion_and_marks_open_task_running(read_files):
    start = datetime(2024, 3, 1)
    steps = [("1", "a", "start", "x"), ("1", "a", "complete", ""), ("2", "a", "complete", ""), ("2", "b", "start", "")]
    log = read_files(
        format_csv(
            [
                ["case", "activity", "lifecycle", "team", "time"],
                *([*step, start + timedelta(day)] for day, step in enumerate(steps)),
            ]
        )
    )
    assert (log.attributes["team"].to_list(), log.is_running.tolist()) == (["x", None], [False, True])
