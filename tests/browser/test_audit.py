import csv
import subprocess

import pytest
from playwright.sync_api import expect

from tests.browser.test_every_page import faults_of
from tests.support.browser import sign_in
from tests.support.installation import SERVER
from tests.support.processes import eventually


def download(page, control):
    with page.expect_download() as started:
        control.click()
    return started.value.path()


@pytest.mark.timeout(300)
def test_find_print_erase_and_still_prove(demo, browser):
    body = {"workflow": "refund", "inputs": {"message": "INV-1002"}, "subjects": ["ben"], "reference": "=Ben"}
    session = demo.api("sessions", body)["id"]
    eventually(lambda: "session.ended" in demo.kinds(session))
    page, errors = browser.new_page(base_url=demo.installation.url), []
    page.on("console", lambda message: message.type == "error" and errors.append(message.text))
    page.goto("/audit/decisions/")
    sign_in(page, "admin", demo.password)

    page.get_by_label("Tool").select_option("pay")
    page.get_by_role("button", name="Filter").click()
    expect(page).to_have_url("/audit/decisions/?tool=pay")
    with download(page, page.get_by_role("link", name="Download CSV")).open(encoding="utf-8-sig") as file:
        assert [(row["amount"], row["reference"]) for row in csv.DictReader(file)][-1] == ("19.90", "'=Ben")

    page.get_by_role("link", name="Pay", exact=True).first.click()
    receipt = page.url
    page.emulate_media(media="print", color_scheme="dark")
    expect(page.get_by_role("navigation")).to_have_count(0)
    expect(page.locator("h1")).to_have_css("color", "rgb(0, 0, 0)")
    expect(page.locator(".argument time")).to_contain_text("UTC")
    page.emulate_media(media="screen")

    page.get_by_role("link", name="Proof").click()
    key = page.locator(".once code").inner_text()
    checkpoint = download(page, page.get_by_role("button", name="Download a checkpoint"))

    page.get_by_role("link", name="Erasure").click()
    page.get_by_role("form", name="Erase").get_by_label("Subject").fill("ben")
    page.get_by_role("button", name="See what would be erased").click()
    expect(page.locator("h1")).to_have_text("1 session would be erased")
    errors += faults_of(page)
    page.get_by_role("button", name="Erase 1 session for good").click()
    expect(page.locator(".flash")).to_have_text("Erased 1 session.")
    page.goto(receipt)
    expect(page.locator("h1")).to_have_text("An erased request")

    page.get_by_role("link", name="Proof").click()
    page.get_by_role("button", name="Check now").click()
    expect(page.locator("#check")).to_contain_text("Check passed", timeout=60_000)
    export = download(page, page.get_by_role("button", name="Download the export"))
    assert b"=Ben" not in export.read_bytes()
    verify = [SERVER.with_name("stateward"), "verify", export, "--trust", key, "--since", checkpoint]
    subprocess.run(verify, check=True)
    assert errors == []
