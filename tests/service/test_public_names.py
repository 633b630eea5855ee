"""The public names of the service: the OpenAPI document and the environment variables."""

from foretrace.service.routes import audits, models, operations, predictions, worklists
from foretrace.service.settings import ServiceSettings
from tests.support.snapshots import assert_matches_snapshot, strip_documentation

API_ROUTERS = [
    predictions.single_case_router,
    predictions.bulk_router,
    audits.router,
    models.router,
    operations.router,
    worklists.router,
]


def test_openapi_document_matches_snapshot(client):
    document = client.get("/openapi.json").json()
    assert_matches_snapshot("openapi", strip_documentation({key: document[key] for key in ("paths", "components")}))


def test_openapi_operations_have_explicit_summaries():
    routes = [route for router in API_ROUTERS for route in router.routes]
    assert routes
    assert [route.path for route in routes if not route.summary] == []


def test_environment_variables_match_snapshot():
    assert_matches_snapshot("environment_variables", ServiceSettings.from_values().to_environment())


def test_settings_read_only_prefixed_variables_and_prefer_arguments(monkeypatch):
    for name, value in {"OPEN": "true", "FORETRACE_STORE": "environment", "FORETRACE_AUDITS_AT_ONCE": "3"}.items():
        monkeypatch.setenv(name, value)
    for name in ("IS_OPEN", "FORETRACE_IS_OPEN"):
        monkeypatch.setenv(name, "true")
    variables = ServiceSettings.from_environment(store="argument").to_environment()
    assert [variables[f"FORETRACE_{name}"] for name in ("OPEN", "STORE", "AUDITS_AT_ONCE")] == [
        "False",
        "argument",
        "3",
    ]
