"""An operator can see a project's rules, sessions and files."""

import pytest
from playwright.sync_api import expect

from tests.support.client import ok
from tests.workspace.bench import new_project

pytestmark = pytest.mark.slow


def test_a_session_leads_to_its_project_and_back(tab, api, tmp_path):
    project = new_project(api, hidden=["customers/", "!.npmrc"], read_only=["<b>old/"])
    ok(api.put(f"/projects/{project}/workspace/src/<i>main.py", content=b"pass\n"), 201)
    session = api.session(session={"project": project, "title": "Fix the cart"})
    main = (page := tab.open(f"/sessions/{session.id}")).locator("main")
    main.get_by_role("link", name=project).click()
    for text in ("customers/", "<b>old/", "src/<i>main.py", "5 bytes"):
        expect(main).to_contain_text(text)
    page.screenshot(path=tmp_path / "project.png")
    main.get_by_role("link", name="Fix the cart").click()
    expect(main.get_by_role("heading", level=1)).to_have_text("Fix the cart")
    page.screenshot(path=tmp_path / "session.png")
    expect(tab.open("/projects").locator("main").get_by_role("link", name=project)).to_be_visible()
