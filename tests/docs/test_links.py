import re
from urllib.parse import unquote

import pytest

from tests.docs.pages import PAGES, ROOT, anchors, links


def targets(page):
    for link in links(page):
        if not re.match(r"https?://", link):
            path, _, anchor = unquote(link).partition("#")
            yield link, ((ROOT / page).parent / path if path else ROOT / page).resolve(), anchor


@pytest.mark.parametrize("page", PAGES)
def test_each_link_leads_to_a_file_and_a_heading(page):
    dead = [
        link
        for link, path, anchor in targets(page)
        if not path.exists() or (anchor and anchor not in anchors(path))
    ]
    assert dead == []


def test_the_index_lists_every_page():
    listed = {path for _, path, _ in targets("docs/README.md")}
    assert set(ROOT.glob("docs/**/*.md")) - listed == {ROOT / "docs/README.md"}


def test_every_picture_is_shown():
    shown = {path for page in PAGES for _, path, _ in targets(page)}
    assert set(ROOT.glob("docs/images/*")) <= shown
