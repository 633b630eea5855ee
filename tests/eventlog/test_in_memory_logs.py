"""Uploaded logs are read from memory."""

import gzip
import io
import zipfile

import pytest

from foretrace.demo import simulation
from foretrace.eventlog.reader import read_log


@pytest.mark.parametrize("file_format", ["csv", "gzip", "zip", "parquet", "xlsx"])
def test_read_log_accepts_file_content(file_format):
    frame, buffer = simulation.simulate_claims(5), io.BytesIO()
    match file_format:
        case "csv":
            frame.write_csv(buffer)
        case "gzip":
            buffer.write(gzip.compress(frame.write_csv().encode()))
        case "zip":
            with zipfile.ZipFile(buffer, "w") as archive:
                archive.writestr("log.csv", frame.write_csv())
        case "parquet":
            frame.write_parquet(buffer)
        case "xlsx":
            frame.with_columns(frame["timestamp"].dt.replace_time_zone(None)).write_excel(buffer)
    assert read_log({"log": buffer.getvalue()}).times.tolist() == pytest.approx(
        read_log(frame).times.tolist(), abs=0.01
    )
