"""The API's document, in the hands of its viewer and of a generator of clients."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.frontends import chromium  # noqa: F401
from tests.support.model import unique

pytestmark = pytest.mark.slow

# The generator needs an older httpx than the tests do, so it gets an environment of its own.
WITH_GENERATOR = ["run", "--quiet", "--isolated", "--no-project", "--with", "openapi-python-client==0.29.1"]


def test_the_viewer_needs_no_other_host_and_no_key(launch, chromium):  # noqa: F811
    service, elsewhere = launch(api_key=unique()), []

    def refuse(route):
        elsewhere.append(route.request.url)
        route.abort()

    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium).new_page()
        page.route(lambda url: not url.startswith(f"{service.url}/"), refuse)
        page.goto(f"{service.url}/docs")
        page.get_by_text("/healthz", exact=True).click(timeout=60_000)
        page.get_by_role("button", name="Try it out").click()
        page.get_by_role("button", name="Execute").click()
        expect(page.locator(".live-responses-table tbody .response-col_status")).to_have_text("200", timeout=30_000)
    assert elsewhere == []


def test_openapi_python_client_generates_a_client_that_works(api, service, tmp_path):
    def run(*command):
        done = subprocess.run(["uv", *WITH_GENERATOR, *command], cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout + done.stderr

    (tmp_path / "openapi.json").write_bytes(api.get(f"{service.url}/openapi.json").content)
    generate = "generate --path openapi.json --meta none --output-path generated"
    warnings = re.findall(r"^(?:WARNING|Unable).*", run("openapi-python-client", *generate.split()), re.M)
    assert warnings == ["WARNING parsing POST /v1/sessions/{session_id}/files within files."]
    shutil.copy(Path(__file__).with_name("use_generated_client.py"), tmp_path)
    assert run("python", "use_generated_client.py", service.url, unique("agent")).splitlines() == [
        "Be brief.",
        "waiting approval",
        "completed Done.",
        "user assistant tool assistant",
        "b'tea'",
        "1 exported",
        "session_not_found",
    ]
