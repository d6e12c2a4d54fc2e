"""A passkey is revoked between its signature and the server's check. The browser's own key is still good."""

import pytest
from playwright.sync_api import expect

from tests.support.browser import Demo, add_authenticator, add_passkey, open_live, press, sign_in
from tests.support.installation import Installation

WORKFLOW = """
from stateward import COMPLETED, Policy, State, Step, Workflow, tool

class Nothing(State):
    pass

@tool(effect="none")
def idle() -> None:
    pass

strict = Workflow("strict", Nothing, start="idle", ending=Policy(role="supervisor", passkey=True),
                  nodes=[Step("idle", idle, then=COMPLETED)])
"""


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    with Installation(tmp_path_factory.mktemp("passkey")) as installation:
        (installation.folder / "strict.py").write_text(WORKFLOW)
        yield Demo(installation, "strict")


def approve(page, session, gate):
    open_live(page, f"/inbox/{gate}/")
    press(page, "Approve")


def cancel(page, session, gate):
    open_live(page, f"/sessions/{session}/")
    press(page, "Cancel the session")
    page.get_by_label("Why it is being cancelled").fill("A duplicate")
    press(page, "Sign and cancel")


@pytest.mark.parametrize(("act", "route"), [(approve, "**/sign/"), (cancel, "**/cancel/")])
def test_the_device_key_outlives_a_refused_passkey(demo, browser, act, route):
    page, admin = (browser.new_context(base_url=demo.installation.url).new_page() for _ in range(2))
    for each, username in ((page, "supervisor"), (admin, "admin")):
        each.goto("/")
        with each.expect_response("**/keys/"):
            sign_in(each, username, demo.password)
    add_authenticator(page)
    page.goto("/keys/mine/")
    add_passkey(page, "Phone")
    this_browser = page.locator("[data-here]:visible")
    expect(this_browser).to_have_count(1)
    session, held = demo.start("strict"), []

    page.route(route, lambda request: held.append(request))  # noqa: PLW0108
    with page.expect_request(route):
        act(page, session, demo.gate_of(session))
    admin.on("dialog", lambda dialog: dialog.accept())
    admin.get_by_role("link", name="Admin", exact=True).click()
    admin.get_by_role("link", name="Keys", exact=True).click()
    press(admin, "Revoke Phone")
    expect(admin.get_by_text("Phone is revoked.")).to_be_visible()
    held.pop().continue_()

    expect(page.get_by_role("link", name="Add a passkey")).to_be_visible()
    assert "session.ended" not in demo.kinds(session)
    page.goto("/keys/mine/")
    expect(this_browser).to_have_count(1)
