import numpy as np
import pytest
import torch

from gbd import DataError, archive


def test_a_state_comes_back(tmp_path):
    tensors = {"scalar": torch.tensor(1.5), "none": torch.empty(0, 3), "strided": torch.eye(3).bool().T}
    state = {"nested": [{**tensors, "sparse": torch.eye(2).to_sparse()}], "plain": [1, "é", None]}
    archive.save_state(tmp_path / "deep" / "file", state, "fit")
    again = archive.load_state(tmp_path / "deep" / "file", "fit")
    torch.testing.assert_close(again["nested"], state["nested"])
    assert (again["plain"], archive.digest(again)) == (state["plain"], archive.digest(state))


def test_other_kinds_versions_and_files_are_refused(tmp_path, monkeypatch):
    path = tmp_path / "file"
    archive.save_state(path, {}, "fit")
    with pytest.raises(DataError, match="holds a fit, not a backdoor"):
        archive.load_state(path, "backdoor")
    monkeypatch.setattr(archive.state, "FORMAT_VERSION", 1)
    with pytest.raises(DataError, match="version 2"):
        archive.load_state(path, "fit")
    torch.save({}, path)
    with pytest.raises(DataError, match="file"):
        archive.load_state(path, "fit")


def test_a_sparse_tensor_out_of_bounds_is_refused(tmp_path):
    forged = {"$tensor": [torch.tensor([[9], [9]]), torch.ones(1), [2, 2]]}
    archive.save_state(tmp_path / "file", {"x": forged}, "fit")
    with pytest.raises(DataError, match="not a fit file"):
        archive.load_state(tmp_path / "file", "fit")


def test_a_failed_write_leaves_the_old_file(tmp_path):
    (path := tmp_path / "file").write_text("old")

    def interrupted():
        with archive.atomic_write(path) as scratch:
            scratch.write_text("half")
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        interrupted()
    assert [(entry.name, entry.read_text()) for entry in tmp_path.iterdir()] == [("file", "old")]


def test_a_tilde_is_the_home_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    archive.save_state("~/file", {"a": 1}, "fit")
    assert (tmp_path / "file").is_file()
    assert archive.load_state("~/file", "fit") == {"a": 1}


def test_a_tensor_that_occurs_twice_is_stored_once(tmp_path):
    x = torch.arange(10_000.0).view(100, 100)
    state = {"x": x, "again": x.detach(), "transposed": x.T, "top": x[:1]}
    archive.save_state(tmp_path / "file", state, "fit")
    assert archive.digest(archive.load_state(tmp_path / "file", "fit")) == archive.digest(state)
    assert (tmp_path / "file").stat().st_size < 2.1 * x.nbytes


def test_a_matrix_of_mostly_zeros_is_stored_small(tmp_path):
    x = torch.eye(300, 400)
    x[0, 1:3] = torch.tensor([-0.0, torch.nan])
    state = {"x": x, "again": x, "transposed": x.T, "zeros": torch.zeros(300, 400)}
    archive.save_state(tmp_path / "file", state, "fit")
    assert archive.digest(archive.load_state(tmp_path / "file", "fit")) == archive.digest(state)
    assert (tmp_path / "file").stat().st_size < x.nbytes / 20


def test_zeros_past_the_limit_are_stored_in_full(tmp_path, monkeypatch):
    state = {"one": torch.eye(300), "other": torch.eye(300)}
    monkeypatch.setattr(archive.state, "ARRAY_FLOOR_BYTES", state["one"].nbytes)
    archive.save_state(tmp_path / "file", state, "fit")
    assert archive.digest(archive.load_state(tmp_path / "file", "fit")) == archive.digest(state)


@pytest.mark.parametrize("shape", [b"[300000, 400000]", b"[3, 4]", b"[-300, -400]", b"[3e99]", b"null"])
def test_a_forged_shape_is_refused(shape):
    arrays = archive.pack_state({"x": torch.eye(300, 400)}, "fit")
    header = arrays[archive.state.HEADER].tobytes().replace(b"[300, 400]", shape)
    with pytest.raises(DataError, match="not a fit file"):
        archive.unpack_state({**arrays, archive.state.HEADER: np.frombuffer(header, np.uint8)}, "fit", "file")
