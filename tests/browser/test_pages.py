"""The web UI and Swagger UI in headless Chromium."""

import json
import shutil
from dataclasses import dataclass

import polars as pl
import pytest
from playwright.sync_api import expect

from foretrace.bundle.manifest import Manifest, build_manifest
from foretrace.bundle.store import ModelStore
from foretrace.demo import simulation
from tests.support.samples import to_request_cases, upload_net
from tests.support.servers import ServerProcess, run_command, start_service, wait_until

MARKUP_ACTIVITY = r"<i>$\N&amp;$</i>"  # replaces "Register claim" in the model `markup`
ROOT_PATH = "/tools/foretrace"


@dataclass
class Site:
    """A service with two models, API key checks and a root path."""

    server: ServerProcess
    store: ModelStore

    @property
    def url(self):
        return f"{self.server.url}{ROOT_PATH}/"

    def create_key(self, scope):
        return run_command("keys", "create", "--store", self.store.directory, "--scope", scope).stdout.strip()

    def open_screen(self, page, scope="admin", screen=None):
        page.goto(self.url)
        sign_in(page, key := self.create_key(scope))
        if screen:
            page.get_by_role("link", name=screen).click()
        return key


@pytest.fixture(scope="module")
def site(trained_store_directory, bundle, tmp_path_factory):
    store = ModelStore(tmp_path_factory.mktemp("site"))
    shutil.copytree(trained_store_directory / "models", store.directory / "models")
    original_name, markup_name = (json.dumps(text).encode() for text in ("Register claim", MARKUP_ACTIVITY))
    manifest = Manifest.from_json(bundle.manifest.model_dump_json().encode().replace(original_name, markup_name))
    files = {**bundle.files, "variants.json": bundle.files["variants.json"].replace(original_name, markup_name)}
    store.publish_bundle("markup", build_manifest(files, manifest.predictor, manifest.variants), files)
    with start_service(store.directory, root_path=ROOT_PATH, poll_seconds=0.1) as server:
        server.client.headers["Authorization"] = f"Bearer {(site := Site(server, store)).create_key('admin')}"
        yield site


def sign_in(page, key):
    page.get_by_label("API key").fill(key)
    page.get_by_role("button", name="Continue").click()


def build_file_payload(content, name="claims.pnml"):
    return {"name": name, "mimeType": "text/plain", "buffer": content.encode() if isinstance(content, str) else content}


def add_step(page, name):
    page.locator("#activities").get_by_role("button", name=name).click()


def wait_for_prediction(page):
    expect(page.locator("#prediction")).to_have_attribute("aria-busy", "false")
    return page.locator("#prediction")


def test_worklist_screen_sorts_filters_opens_and_downloads_cases(page, site):
    site.open_screen(page, "predict")
    page.get_by_label("Due after case start").fill("10d; channel=broker:6d")
    page.get_by_label("Extra columns").fill("note")
    backlog = simulation.simulate_backlog().with_columns(note=pl.lit("=<i>&</i>"))
    page.locator("#worklist [name=log]").set_input_files(build_file_payload(backlog.write_csv(), "open.csv"))
    rows = page.locator("#worklist-table tbody tr")
    expect(rows.first).to_contain_text("Late")
    expect(rows.first).to_contain_text("=<i>&</i>")
    expect(page.locator("#worklist-summary")).to_contain_text("Become late within a day")
    expect(page.locator("nav a")).to_have_text(["Open cases", "Single case"])
    expect(page.locator("#error")).to_be_hidden()

    page.get_by_label("Hide late cases").check()
    expect(rows.first).to_contain_text("%")
    page.get_by_label("Hide late cases").uncheck()
    page.get_by_role("button", name="Case", exact=True).click()
    expect(rows.first).to_contain_text(min(backlog["case_id"], key=lambda name: int(name[2:])))
    page.get_by_label("Filter cases").fill("c-1293")
    expect(rows).to_have_count(1)
    rows.get_by_role("button").click()
    for text in ("Risk of missing the deadline", "amount is 7,554.4", "Register claim", "Close claim"):
        expect(page.locator("dialog")).to_contain_text(text)
    page.keyboard.press("Escape")
    with page.expect_download() as download:
        page.get_by_role("button", name="Download CSV").click()
    assert download.value.path().read_text().count("'=<i>") == backlog["case_id"].n_unique()


def test_worklist_screen_shows_warnings_and_deadline_status(page, site):
    site.open_screen(page, "predict")
    page.get_by_label("Due after case start").fill("10d")
    backlog = simulation.simulate_backlog().with_columns(
        pl.col("activity").replace("Request documents", "Ask for papers")
    )
    page.locator("#worklist [name=log]").set_input_files(build_file_payload(backlog.write_csv(), "open.csv"))
    expect(page.get_by_text("cases: The activity 'Ask for papers' was not seen in training.")).to_be_visible()
    page.locator("#worklist-table tbody tr").first.get_by_role("button").click()
    expect(page.locator("dialog")).to_contain_text("The deadline is exceeded by")


def test_case_screen_sends_displayed_values(page, site):
    site.open_screen(page, "predict", "Single case")
    page.get_by_label("amount").press_sequentially("9000")
    add_step(page, "Register claim")
    page.get_by_label("Time of step 1").fill("2026-03-02T09:00")
    page.get_by_label("Hours since").fill("3")
    with page.expect_request("**/predict") as request_info:
        page.get_by_label("Deadline", exact=True).fill("2026-03-09T17:00")
    body = request_info.value.post_data_json
    assert [body["events"][0]["timestamp"][:16], body["as_of"][:16]] == ["2026-03-02T09:00", "2026-03-02T12:00"]
    for text in ("Mar 2026", "Risk of missing the deadline", "amount is 9,000"):
        expect(wait_for_prediction(page)).to_contain_text(text)

    page.locator("#activities").get_by_role("button", name="Check policy").press("Enter")
    wait_for_prediction(page)
    expect(page.locator("#activities button:focus")).to_have_count(1)
    for name in ("Inspect on site", "Reject claim", "Close claim"):
        add_step(page, name)
        wait_for_prediction(page)
    expect(page.locator("#prediction")).to_contain_text("The case has probably ended")


def test_case_screen_shows_loading_state_and_network_errors(page, site):
    site.open_screen(page, "predict", "Single case")
    pending_routes = []
    page.route("**/predict", lambda route: pending_routes.append(route))
    add_step(page, "Register claim")
    expect(page.locator("#loading")).to_be_visible()
    pending_routes.pop().abort()
    expect(page.locator("#error")).to_contain_text("cannot be reached")
    add_step(page, "Check policy")
    expect(page.locator("#steps .step")).to_have_text(["Register claim", "Check policy"])
    wait_until(lambda: page.wait_for_timeout(10) or pending_routes)
    assert len(pending_routes[0].request.post_data_json["events"]) == 2
    pending_routes.pop().fulfill(status=502, content_type="text/html", body="<h1>Bad Gateway</h1>")
    expect(page.locator("#error")).to_contain_text("A proxy in front of the service returned HTTP 502")
    page.unroute("**/predict")
    page.get_by_role("button", name="Predict", exact=True).click()
    expect(page.locator("#prediction")).to_contain_text("Ends in about")


def test_sign_in_explains_invalid_keys_and_allows_key_change(page, site):
    revoked_key, valid_key = site.create_key("predict"), site.create_key("audit")
    run_command("keys", "revoke", revoked_key.split("_")[1], "--store", site.store.directory)
    wait_until(
        lambda: "revoked" in site.server.client.get("/key", headers={"Authorization": f"Bearer {revoked_key}"}).text
    )
    page.goto(site.url)
    for key, expected_text in (
        (valid_key + "”", "invalid character"),
        (valid_key[:-1], "malformed"),
        (valid_key[:-4] + "0000", "unknown"),
        (revoked_key, "revoked"),
    ):
        sign_in(page, key)
        expect(page.locator("#error")).to_contain_text(expected_text)
    sign_in(page, valid_key)
    expect(page.locator("nav a")).to_have_text(["Audits", "Conformance"])
    page.get_by_role("button", name="Change key").click()
    expect(page.get_by_label("API key")).to_be_visible()


def test_case_screen_persists_state_and_shows_model_version(page, site):
    site.open_screen(page, "predict", "Single case")
    page.get_by_label("Model").select_option("markup")
    add_step(page, MARKUP_ACTIVITY)
    expect(wait_for_prediction(page)).to_contain_text("markup, version 1")
    expect(page.locator("#steps")).to_contain_text(MARKUP_ACTIVITY)
    page.route("**/models/claims", lambda route: route.abort())
    page.get_by_label("Model").select_option("claims")
    expect(page.locator("#error")).to_contain_text("cannot be reached")
    expect(page.get_by_label("Model")).to_have_value("markup")

    markup_bundle = site.store.load_bundle("markup", "1")
    site.store.publish_bundle("markup", markup_bundle.manifest, markup_bundle.files)
    wait_until(lambda: site.server.client.get("/models/markup").json()["version"] == "2")
    page.get_by_role("button", name="Predict", exact=True).click()
    expect(page.locator("#prediction")).to_contain_text("markup, version 2")
    page.reload()
    expect(page.locator("#prediction")).to_contain_text("markup, version 2")
    expect(page.locator("#steps .step")).to_have_text([MARKUP_ACTIVITY])


def test_audit_screen_compares_paginates_and_deletes(page, site):
    for _ in range(10):
        upload_net(site.server.client, model="claims").raise_for_status()
    site.open_screen(page, screen="Audits")
    page.locator("#net-files").set_input_files(
        [build_file_payload(simulation.build_pnml(name), f"{name}.pnml") for name in ("good", "bad")]
    )
    expect(page.frame_locator("iframe").locator(".net svg")).to_have_count(2)
    page.get_by_role("link", name="Back").click()
    page.get_by_label("Compare bad.pnml").check()
    page.get_by_role("button", name="Next").click()
    expect(page.locator("#audit-pagination")).to_contain_text("11 to 12 of 12")
    page.on("dialog", lambda dialog: dialog.accept())
    page.get_by_role("button", name="Delete").last.click()
    expect(page.locator("#audit-pagination")).to_contain_text("11 to 11 of 11")
    page.get_by_label("Compare net.pnml").check()
    page.get_by_role("button", name="Compare selected").click()
    expect(page.frame_locator("iframe").locator("body")).to_contain_text("bad.pnml")
    response = site.server.client.delete("/audits/any", headers={"Authorization": f"Bearer {site.create_key('audit')}"})
    assert response.status_code == 403


def test_reports_escape_activity_names(page, site):
    net = simulation.build_pnml("bad").replace(
        b"Register claim", MARKUP_ACTIVITY.replace("&", "&amp;").replace("<", "&lt;").encode()
    )
    log = simulation.simulate_claims(50).write_csv().replace("Register claim", MARKUP_ACTIVITY)
    site.open_screen(page, screen="Conformance")
    page.get_by_label("Model").select_option("markup")
    report = page.frame_locator("iframe").locator("body")

    def assert_report_escapes_markup(heading):
        expect(report).to_contain_text(heading)
        expect(report).to_contain_text(MARKUP_ACTIVITY)
        assert not report.locator("i", has_text="&").count()

    page.locator("#conformance [name=net]").set_input_files(build_file_payload(net))
    page.locator("#conformance [name=log]").set_input_files(build_file_payload(log, "fifty.csv"))
    assert_report_escapes_markup("fifty.csv")
    page.get_by_role("link", name="Audits").click()
    page.locator("#net-files").set_input_files(build_file_payload(net, "drawn.pnml"))
    assert_report_escapes_markup("drawn.pnml")
    page.get_by_role("link", name="Model report").click()
    assert_report_escapes_markup("Example predictions")


def test_model_report_starts_with_drift_and_baseline_comparison(page, site):
    cases = to_request_cases(simulation.simulate_claims(200, seed=5, has_drift=True))
    site.server.client.post("/feedback", json={"model": "claims", "cases": cases}).raise_for_status()
    site.open_screen(page, "predict", "Model report")
    conclusions = page.frame_locator("iframe").locator(".summary")
    expect(conclusions).to_contain_text(["The process has changed", "the baseline"])


def test_screens_fit_mobile_viewport(page, site):
    page.set_viewport_size({"width": 360, "height": 700})
    site.open_screen(page)
    page.locator("#worklist [name=log]").set_input_files(
        build_file_payload(simulation.simulate_backlog().write_csv(), "open.csv")
    )
    expect(page.locator("#worklist-table")).to_be_visible()
    for screen in ("Open cases", "Audits", "Conformance", "Single case"):
        page.get_by_role("link", name=screen).click()
        if screen == "Single case":
            add_step(page, "Register claim")
            wait_for_prediction(page)
        assert page.evaluate("document.documentElement.scrollWidth") <= 360, screen


def execute_swagger_operation(page, operation_id, *files):
    block = page.locator(f"[id$='-{operation_id}'].opblock")
    block.locator(".opblock-summary-control").click()
    block.get_by_role("button", name="Try it out").click()
    for file in files:
        if operation_id == "worklist" and not block.locator("input[type=file]").count():
            block.get_by_role("button", name="Add string item").first.click()
        block.locator("input[type=file]").first.set_input_files(file)
    block.get_by_role("button", name="Execute").click()
    expect(block.locator(".live-responses-table tbody .response-col_status")).to_have_text("200")
    return block.locator(".live-responses-table").inner_text()


def test_swagger_examples_execute_unedited_after_authorization(page, site):
    assert "Register claim" not in site.server.client.get("/openapi.json").text
    page.goto(f"{site.url}docs")
    page.get_by_role("button", name="Authorize").click()
    page.locator(".auth-container input").fill(site.create_key("admin"))
    with page.expect_response("**/openapi-with-examples.json"):
        page.locator(".auth-btn-wrapper .authorize").click()
    page.locator(".auth-btn-wrapper .btn-done").click()
    assert '"warnings": []' in execute_swagger_operation(page, "predict")
    sampler = upload_net(site.server.client, model="claims").json()["generator"]["sampler"]
    assert f'"sampler": "{sampler}"' in execute_swagger_operation(
        page, "generalization", build_file_payload(simulation.build_pnml("good"))
    )
    assert '"open_cases"' in execute_swagger_operation(
        page, "worklist", build_file_payload(simulation.simulate_backlog(200).write_csv(), "open.csv")
    )
