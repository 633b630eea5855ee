"""HTTP load generation with wrk. The server and wrk are pinned to different cores."""

import json
import os
import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple

SERVER_AFFINITY, CLIENT_AFFINITY = (["taskset", "-c", str(core)] for core in sorted(os.sched_getaffinity(0))[:2])
WRK_SCRIPT = """
local bodies, index = {}, 0
function init(arguments)
  wrk.headers["Content-Type"] = "application/json"
  for line in io.lines(arguments[1]) do table.insert(bodies, wrk.format("POST", nil, nil, line)) end
end
function request()
  index = index + 1
  return bodies[1 + index % #bodies]
end
function done(total, latency)
  local failed = total.errors.status + total.errors.read + total.errors.timeout
  print(failed, total.requests / total.duration * 1e6, latency:percentile(50) / 1e3, latency:percentile(99) / 1e3)
end
"""


class LoadResult(NamedTuple):
    requests_per_second: float
    median_ms: float
    p99_ms: float


def run_load_test(url, bodies, connection_count=32, seconds=6):
    with tempfile.TemporaryDirectory() as directory:
        script_path, bodies_path = Path(directory, "script.lua"), Path(directory, "bodies")
        script_path.write_text(WRK_SCRIPT)
        bodies_path.write_text("\n".join(map(json.dumps, bodies)))
        command = [
            *CLIENT_AFFINITY,
            "wrk",
            "-t1",
            f"-c{connection_count}",
            f"-d{seconds}s",
            "--timeout",
            "30s",
            "-s",
            script_path,
            url,
            "--",
            bodies_path,
        ]
        failure_count, *measurements = map(float, subprocess.check_output(command, text=True).splitlines()[-1].split())
    assert not failure_count, f"{failure_count} requests failed"
    return LoadResult(*measurements)


def build_request_bodies(prefixes, **fields):
    return [{"model": "model", "top_k": 5, **fields, **prefix} for prefix in prefixes]
