"""The page, in a real browser."""

import html
import json
import os
import re
import shutil
import subprocess

import pytest

from gbd.experiments import Folder
from gbd.report import Report
from tests.report.studies import FORMULA, HOSTILE, write_hostile_folder

CHROMIUM = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)

# The report allows no script, so another page frames it and looks inside.
INSPECTOR = """<!doctype html><body><script>
function inspect(frame) {
  const page = frame.contentDocument, all = selector => [...page.querySelectorAll(selector)];
  const facts = {
    title: page.title,
    cells: all("td").map(cell => cell.innerText),
    text: page.body.innerText,
    images: all("img").map(image => image.naturalWidth),
    injected: all("b, script").length,
    outside: all("[src], [href]").filter(each => !/^(data:|#)/.test(each.getAttribute("src") ?? each.getAttribute("href"))).length,
    overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
  };
  document.getElementById("facts").textContent = JSON.stringify(facts);
}
</script><pre id="facts"></pre><iframe src="report.html" width="400" onload="inspect(this)"></iframe>"""  # noqa: E501


@pytest.mark.skipif(CHROMIUM is None, reason="needs Chromium on the PATH")
def test_the_page_stands_alone_and_keeps_names_as_text(tmp_path):
    folder = write_hostile_folder(tmp_path / "study")
    Folder(folder).keep("abc-0", {"failure": {"run": "a run", "cause": "<b>no luck</b>", "traceback": ""}})
    alone = tmp_path / "alone"
    alone.mkdir()
    shutil.copy(Report(folder).write(tmp_path / "report", plots="svg"), alone)
    (alone / "inspector.html").write_text(INSPECTOR)

    flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking"
    flags += " --disable-component-update --disable-sync --allow-file-access-from-files --dump-dom"
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        flags += " --no-sandbox"  # Chromium does not start as root without it
    command = [CHROMIUM, *flags.split(), f"--user-data-dir={tmp_path / 'profile'}"]
    shown = subprocess.run([*command, (alone / "inspector.html").as_uri()], capture_output=True, timeout=300)
    found = re.search('<pre id="facts">(.+?)</pre>', shown.stdout.decode())
    assert found, shown.stderr
    facts = json.loads(html.unescape(found[1]))

    assert {HOSTILE, FORMULA, "32.5 ± 3.5", "82.9 ± 2.1"} <= set(facts["cells"])
    assert "<script>document.title='run'</script>" in facts["text"]
    assert "a run: <b>no luck</b>" in facts["text"]
    assert (facts["title"], facts["injected"], facts["outside"], facts["overflow"]) == ("study", 0, 0, 0)
    assert len(facts["images"]) == 3
    assert min(facts["images"]) > 300
