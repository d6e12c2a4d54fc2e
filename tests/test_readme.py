import re
import runpy
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent


def test_the_readmes_workflow_passes_its_own_test(tmp_path):
    (source,) = re.findall(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)
    (tmp_path / "desk.py").write_text(source)
    module = runpy.run_path(str(tmp_path / "desk.py"))
    module["test_a_large_refund_waits_for_a_signature"]()
    assert module["desk"].manifest["start"] == "billing"


def test_every_link_in_the_docs_leads_somewhere():
    pages = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]
    links = [
        (page, link) for page in pages for link in re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text())
    ]
    assert [link for page, link in links if not (page.parent / link).exists()] == []
