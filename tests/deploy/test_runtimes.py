"""An export stands in for its checkpoint."""

import numpy as np
import onnx
import pytest

from reidbridge import Embedder
from support import refuses, succeeds
from test_start_up import command, loaded_by


@pytest.fixture(scope="module")
def export(stream_run, tmp_path_factory):
    path = tmp_path_factory.mktemp("export") / "m.onnx"
    succeeds("export", stream_run, "--for", "boxmot", "-o", path)
    return path


def test_one_gallery_serves_a_checkpoint_and_its_export(export, stream_run, site, tmp_path):
    files = sorted((site / "query").iterdir())
    assert np.abs(Embedder(export)(files) - Embedder(stream_run)(files)).max() < 1e-4
    for maker, searcher in ((stream_run, export), (export, stream_run)):
        succeeds("embed", maker, site / "query", "-o", tmp_path / "g.npz")
        found = succeeds("search", searcher, "--gallery", tmp_path / "g.npz", "--query", files[3])
        assert found.splitlines()[2].split() == [str(files[3]), "1", str(files[3]), "1.0000"]


def test_an_export_is_searched_without_torch(export, site):
    words = "search", export, "--gallery", site / "query", "--query", site / "query"
    assert loaded_by(command(*words)) == {"onnxruntime", "faiss"}


def test_other_onnx_files_are_refused(export, site, tmp_path):
    model = onnx.load(export)
    del model.metadata_props[:]
    onnx.save(model, tmp_path / "other.onnx")
    (tmp_path / "cut.onnx").write_bytes(export.read_bytes()[:500])
    causes = {"other": "how it must be fed", "cut": "cannot load", "none": "No such file"}
    for name, cause in causes.items():
        words = tmp_path / f"{name}.onnx", site / "query", "-o", tmp_path / "q.npz"
        assert cause in refuses("embed", *words)


def test_an_8_bit_export_ranks_like_its_model_and_serves_its_gallery(idm_run, site, tmp_path):
    file, export = tmp_path / "int8.onnx", ["export", idm_run, "--for", "boxmot", "--int8"]
    assert "16 crops or more" in refuses(*export, site / "query", "-o", file)
    assert "8 bits" in succeeds(*export, site / "bounding_box_train", "-o", file)
    assert onnx.TensorProto.INT8 in {t.data_type for t in onnx.load(file).graph.initializer}
    exact, rounded = Embedder(idm_run), Embedder(file)
    crops = sorted((site / "bounding_box_test").iterdir())
    assert rounded.model_id == exact.model_id
    assert ((rounded(crops) @ exact(crops).T).argmax(1) == np.arange(16)).mean() > 0.9


def test_a_gpu_that_onnxruntime_cannot_use_is_named(export, monkeypatch, caplog):
    monkeypatch.setattr("onnxruntime.get_available_providers", lambda: ["CPUExecutionProvider"])
    monkeypatch.setattr("shutil.which", lambda name: f"/usr/bin/{name}")
    Embedder(export, device="cpu")
    assert not caplog.text
    Embedder(export, device="cuda")
    assert "install onnxruntime-gpu" in caplog.text
