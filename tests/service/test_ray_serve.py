from foretrace.service import ray_serve


def test_replica_environment_forwards_store_and_database_variables():
    variables = dict.fromkeys(["FORETRACE_STORE", "AWS_SECRET_ACCESS_KEY", "PGPASSWORD"], "x")
    assert ray_serve.build_replica_environment(variables | {"HOME": "/"}) == variables | {"ORT_DISABLE_TELEMETRY": "1"}
