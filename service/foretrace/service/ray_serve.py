"""Ray Serve deployment: `serve run foretrace.service.ray_serve:build min_replicas=2 gpus=0.25`."""

import math
import os
from collections.abc import Mapping
from typing import Any

from foretrace.service.app import create_app

# Ray reads this variable at cluster startup. If no cluster is running, `serve run` starts one after this import.
os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")


def build_replica_environment(environment: Mapping[str, str]) -> dict[str, str]:
    """Select the variables of `environment` that configure Foretrace, S3 access and PostgreSQL access."""
    forwarded_variables = {
        name: value for name, value in environment.items() if name.startswith(("FORETRACE_", "AWS_", "PG"))
    }
    return forwarded_variables | {"ORT_DISABLE_TELEMETRY": "1"}


def build(arguments: Mapping[str, str]) -> Any:
    """Build the Ray Serve application. `arguments` may contain `min_replicas`, `max_replicas`, `cpus` and `gpus`.

    Replicas may run on other machines, so they receive their settings from this process's environment variables.
    """
    from ray import serve

    min_replica_count, cpu_count = int(arguments.get("min_replicas", 1)), float(arguments.get("cpus", 1))
    # Ray uses `num_cpus` only for scheduling. A replica still detects all cores of the machine.
    environment = {"FORETRACE_BATCHES_AT_ONCE": str(math.ceil(cpu_count) or 1)} | build_replica_environment(os.environ)
    deployment = serve.deployment(
        name="foretrace",
        max_ongoing_requests=128,  # enough concurrent requests for dynamic batching
        autoscaling_config={
            "min_replicas": min_replica_count,
            "max_replicas": int(arguments.get("max_replicas", max(4, min_replica_count))),
            "target_ongoing_requests": 16,
        },
        ray_actor_options={
            "num_cpus": cpu_count,
            "num_gpus": float(arguments.get("gpus", 0)),
            "runtime_env": {"env_vars": environment},
        },
    )
    return deployment(serve.ingress(create_app)(type("Foretrace", (), {}))).bind()
