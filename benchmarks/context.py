"""The benchmark log and its models. The first 80% of the cases are for training, and the rest for testing."""

import time
from datetime import UTC, datetime
from functools import cached_property

import numpy as np
import polars as pl

from foretrace.bundle.store import ModelStore
from foretrace.demo import simulation
from foretrace.eventlog import attributes
from foretrace.eventlog.options import LogOptions
from foretrace.inference.predictor import Predictor
from foretrace.runtime.onnx_runtime import RuntimeConfig
from foretrace.survival.censoring import read_censored_log
from tests.support.servers import measure_command


def measure_seconds(action, repeat_count=1):
    """Return the median wall time of `action` over `repeat_count` calls."""
    seconds = []
    for _ in range(repeat_count):
        start = time.perf_counter()
        action()
        seconds.append(time.perf_counter() - start)
    return float(np.median(seconds))


def as_frame(log):
    times = pl.Series((log.times * 1e6).round().astype(np.int64)).cast(pl.Datetime("us", "UTC"))
    key_columns = pl.DataFrame(
        {"case_id": log.case_ids.gather(log.event_case_indices), "activity": log.activities, "timestamp": times}
    )
    return key_columns.hstack(log.attributes)


class BenchmarkContext:
    def __init__(self, arguments, directory):
        directory.mkdir(exist_ok=True)
        self.arguments, self.directory, self.store = arguments, directory, directory / "store"
        self.attributes = arguments.attribute if arguments.log else list(simulation.ATTRIBUTES)
        log = read_censored_log(arguments.log or simulation.simulate_claims(5000), LogOptions(all_finished=True))
        self.log = attributes.select_attributes(log, self.attributes)
        self.training_log, self.test_log = map(
            self.log.select_cases, np.split(np.arange(len(log)), [int(0.8 * len(log))])
        )

    def write_csv(self, name, frame):
        frame.write_csv(self.directory / f"{name}.csv")
        return self.directory / f"{name}.csv"

    def ensure_model(self, name="model", *options, frame=None):
        """Return version 1 of the model `name`. If it is not in the store, first train it with `options` on `frame`."""
        if name not in ModelStore(self.store).list_versions():
            frame = as_frame(self.training_log) if frame is None else frame
            attribute_options = [argument for column in frame.columns[3:] for argument in ("--attribute", column)]
            options = options or ("--all-finished", "--only", "predictor")
            measure_command(
                "train",
                self.write_csv(name, frame),
                "--name",
                name,
                "--store",
                self.store,
                *attribute_options,
                *options,
            )
        return ModelStore(self.store).load_bundle(name, "1")

    @cached_property
    def predictor(self):
        return Predictor(self.ensure_model(), RuntimeConfig())

    @cached_property
    def prefix_rows(self):
        """The last event's row index for each of up to 5,000 distinct prefixes of the test cases."""
        return np.random.default_rng(0).permutation(
            np.delete(np.arange(len(self.test_log.times)), self.test_log.last_event_indices)
        )[:5000]

    @cached_property
    def prefixes(self):
        """The prefixes at `prefix_rows`, in the format of a /predict request."""
        log, starts = self.test_log, self.test_log.offsets[self.test_log.event_case_indices]
        events = [
            {
                "activity": event["activity"],
                "timestamp": event["timestamp"].isoformat(),
                "attributes": {name: event[name] for name in self.attributes if event[name] is not None},
            }
            for event in as_frame(log).iter_rows(named=True)
        ]
        return [{"events": events[starts[row] : row + 1]} for row in self.prefix_rows]

    def write_repeated_cases(self, case_count):
        """Write a CSV file of `case_count` running cases, repeating the prefixes under new case ids."""
        base_cases = pl.read_csv(self.write_running_cases("once", self.prefixes), infer_schema=False)
        id_offsets, case_ids = range(0, case_count, len(self.prefixes)), pl.col("case_id").cast(int)
        return self.write_csv(
            "many",
            pl.concat(base_cases.with_columns(case_ids + id_offset) for id_offset in id_offsets).filter(
                case_ids < case_count
            ),
        )

    def write_running_cases(self, name, prefixes):
        """Write each prefix as a case of a CSV file. All are shifted to end together, as in a nightly export."""
        rows = []
        for case_id, prefix in enumerate(prefixes):
            times = [datetime.fromisoformat(event["timestamp"]) for event in prefix["events"]]
            shift = datetime(2026, 3, 2, 12, tzinfo=UTC) - times[-1]
            for event, timestamp in zip(prefix["events"], times, strict=True):
                rows.append(
                    {"case_id": case_id, "activity": event["activity"], "timestamp": timestamp + shift}
                    | event["attributes"]
                )
        return self.write_csv(name, pl.DataFrame(rows, infer_schema_length=None))
