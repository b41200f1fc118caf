import os
import subprocess
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest
import requests

import gbd
from gbd import DataError
from gbd.io.catalog import source_of
from tests.data.helpers import TU, amazon, arxiv, flickr, planetoid, write, zipped

TU_ZIP = zipped(TU, "T/")


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.path)
        self.server.before_answer()
        body = self.server.files.get(self.path[1:])
        if self.server.failures:
            self.server.failures -= 1
            return self.send_error(503)
        if body is None:
            return self.send_error(self.server.error)
        self.send_response(200)
        self.send_header("Content-Length", str(len(body) + self.server.withheld))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *args):
        pass


@pytest.fixture
def server(tmp_path, monkeypatch):
    """A mirror on the loopback interface, and an empty cache."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as mirror:
        vars(mirror).update(
            files={}, requests=[], withheld=0, failures=0, error=404, before_answer=lambda: None
        )
        monkeypatch.setenv("GBD_MIRROR", f"http://127.0.0.1:{mirror.server_port}")
        monkeypatch.setenv("GBD_CACHE", str(tmp_path / "cache"))
        monkeypatch.setenv("GBD_DATA", str(tmp_path / "data"))
        monkeypatch.setenv("GBD_OFFLINE", "0")
        monkeypatch.setattr("pooch.core.time", SimpleNamespace(sleep=lambda seconds: None))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        threading.Thread(target=mirror.serve_forever, args=(0.01,), daemon=True).start()
        yield mirror
        mirror.shutdown()


def cached(tmp_path):
    return [path.name for path in (tmp_path / "cache").rglob("*") if path.suffix != ".lock"]


@pytest.mark.parametrize(
    ("typed", "name", "files"),
    [
        ("mutagenicity", "Mutagenicity", {"Mutagenicity.zip": TU_ZIP}),
        ("ptc_fm", "PTC_FM", {"PTC_FM.zip": TU_ZIP}),
        ("CITESEER", "CiteSeer", planetoid("citeseer")),
        ("flickr", "Flickr", flickr()),
        ("OGBN-Arxiv", "ogbn-arxiv", {"arxiv.zip": zipped(arxiv(), "arxiv/")}),
        ("amazon-photo", "Photo", {"amazon_electronics_photo.npz": amazon()}),
        ("physics", "Physics", {"ms_academic_phy.npz": amazon()}),
    ],
)
def test_a_name_is_downloaded_once(server, capsys, typed, name, files):
    server.files = files
    first, again = gbd.load(typed), gbd.load(typed.upper())
    assert (first.name, first.num_edges, first.fingerprint) == (name, 3, again.fingerprint)
    assert len(server.requests) == len(files)
    assert capsys.readouterr() == ("", "")


def test_a_terminal_shows_progress(server, capsys, monkeypatch):
    server.files = {"NCI1.zip": TU_ZIP}
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    gbd.load("NCI1")
    assert "100%" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ({"files": {"NCI1.zip": TU_ZIP[:200]}, "withheld": 100}, "was cut off"),
        (
            {"files": {"NCI1.zip": TU_ZIP[:200]}},
            "was not kept: NCI1.zip: not a complete zip file; it is cut off",
        ),
        (
            {"files": {"NCI1.zip": b"<!DOCTYPE html><p>Sign in"}},
            "was not kept: NCI1.zip: this is an HTML page",
        ),
        ({"error": 404}, "NCI1.zip gave HTTP 404"),
        ({"error": 503}, "NCI1.zip gave HTTP 503"),
    ],
)
def test_a_bad_download_is_named_and_not_kept(server, tmp_path, fault, message):
    vars(server).update(fault)
    with pytest.raises(DataError, match=message):
        gbd.load("NCI1")
    assert cached(tmp_path) == []
    vars(server).update(files={"NCI1.zip": TU_ZIP}, withheld=0)
    assert len(gbd.load("NCI1")) == 3


def test_a_failed_download_is_tried_again(server, tmp_path, capfd):
    vars(server).update(files={"NCI1.zip": TU_ZIP}, failures=2)
    assert len(gbd.load("NCI1")) == 3
    assert (server.requests, capfd.readouterr()) == (["/NCI1.zip"] * 3, ("", ""))
    assert sorted(cached(tmp_path)) == ["NCI1", "NCI1.zip", "raw"]


@pytest.mark.parametrize(("status", "attempts"), [(404, 1), (403, 1), (503, 3)])
def test_only_what_may_pass_is_tried_again(server, status, attempts):
    server.error = status
    with pytest.raises(DataError, match=f"HTTP {status}"):
        gbd.load("NCI1")
    assert len(server.requests) == attempts


@pytest.mark.parametrize(
    ("name", "reason"), [("dblp_ct1", "temporal"), ("zinc-full", "regression"), ("QM9", "regression")]
)
def test_an_unsupported_set_is_refused_before_any_download(server, name, reason):
    with pytest.raises(DataError, match=f"{name} holds {reason}"):
        gbd.load(name)
    assert server.requests == []


def test_a_set_with_one_file_missing_is_not_kept(server, tmp_path):
    server.files = {**planetoid(), "ind.cora.graph": None}
    with pytest.raises(DataError, match=r"ind\.cora\.graph gave HTTP 404"):
        gbd.load("Cora")
    assert cached(tmp_path) == []


def test_two_processes_download_once(server):
    server.files = {"NCI1.zip": TU_ZIP}
    program = "import gbd.data; print(flush=True); print(len(gbd.load('NCI1')))"
    other = subprocess.Popen(
        [sys.executable, "-c", program], stdout=subprocess.PIPE, text=True, env=os.environ
    )
    server.before_answer = lambda: time.sleep(0.5)
    other.stdout.readline()
    assert len(gbd.load("NCI1")) == 3
    assert other.communicate(timeout=300)[0] == "3\n"
    assert server.requests == ["/NCI1.zip"]


@pytest.mark.parametrize("switched_off", [False, True])
def test_offline_the_message_says_which_files_to_put_where(server, tmp_path, monkeypatch, switched_off):
    def unreachable(*args, **kwargs):
        raise requests.ConnectionError

    monkeypatch.setattr(requests, "get", None if switched_off else unreachable)
    monkeypatch.setenv("GBD_OFFLINE", str(int(switched_off)))
    with pytest.raises(DataError) as error:
        gbd.load("flickr")
    home = tmp_path / "cache" / "Flickr" / "raw"
    assert all(
        part in str(error.value) for part in (str(home), *flickr(), *source_of("Flickr").urls.values())
    )
    write(home, flickr())
    assert len(gbd.load("flickr")) == 5


def test_a_misspelt_name_gets_the_nearest(server):
    with pytest.raises(DataError, match="did you mean 'Mutagenicity'"):
        gbd.load("Mutagenisity")


def test_a_missing_path_is_not_looked_for_elsewhere(server):
    with pytest.raises(DataError, match="no such file or folder"):
        gbd.load("private/customers")
    assert server.requests == []


@pytest.mark.parametrize(
    ("name", "place", "files"),
    [
        ("mine", "Mine/raw", TU),
        ("cora", "Planetoid/Cora/raw", planetoid()),
        ("ogbn-arxiv", "ogbn_arxiv", arxiv()),
    ],
)
def test_a_pyg_folder_is_used_as_it_is(server, tmp_path, name, place, files):
    write(write(tmp_path / "data" / place, files).parent / "processed", {"data.pt": b"never opened"})
    before = sorted(tmp_path.rglob("*"))
    assert gbd.load(name).num_edges == 3
    assert (server.requests, sorted(tmp_path.rglob("*"))) == ([], before)


def test_a_folder_of_results_does_not_hide_the_set_of_its_name(server, tmp_path, monkeypatch):
    write(tmp_path / "data" / "NCI1", TU)
    monkeypatch.chdir(write(tmp_path / "work", {"NCI1/report.html": ""}))
    assert len(gbd.load("NCI1")) == 3
