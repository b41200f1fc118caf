"""Every Python block of the manual runs, page by page, and every link leads somewhere."""

import re
import runpy
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
REAL_SETS = re.compile(r"NCI1|MUTAG|Mutagenicity|ENZYMES|IMDB|\bDD\b|Cora|PubMed|Computers")


def blocks(page, language):
    return re.findall(
        rf"^```{language}\n(.*?)^```", page.read_text(encoding="utf-8"), re.MULTILINE | re.DOTALL
    )


@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks(page, "python")], ids=lambda page: page.name
)
def test_python_blocks_run(page, tmp_path, monkeypatch, request):
    source = "\n".join(blocks(page, "python"))
    if REAL_SETS.search(source):
        monkeypatch.setenv("GBD_DATA", str(request.getfixturevalue("real_data")))
    script = tmp_path / "page.py"
    script.write_text(source, encoding="utf-8")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", [script.name])
    assert "gbd" in runpy.run_path(str(script), run_name="__main__") or "from gbd" in source


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#\s]+)", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []
