import csv
import shutil

import numpy as np
import pytest
import torch
from PIL import Image

from reidbridge import Embedder, UserError
from reidbridge.evaluation.ranking import Labels, ranking_metrics
from support import IDM, KRC, STREAM, refuses, results, succeeds, train


def map_of(embed, site):
    files = [sorted((site / name).iterdir()) for name in ("query", "bounding_box_test")]
    query, gallery = (torch.from_numpy(embed(side)) for side in files)
    labels = [
        Labels(*torch.tensor([[int(f.name[:4]), int(f.name[6])] for f in side]).T.contiguous())
        for side in files
    ]
    return ranking_metrics(lambda rows: -query[rows] @ gallery.T, *labels)["mAP"]


@pytest.mark.parametrize("config", [IDM, KRC, STREAM])
def test_the_checkpoint_alone_gives_the_runs_score(config, site, tmp_path):
    """With enough steps that no two cosines lie within rounding of each other."""
    run = train(config, tmp_path / "run", {"SOLVER.MAX_EPOCH": 1, "SOLVER.ITERS_PER_EPOCH": 15})
    embed = Embedder(shutil.copy(run / "model_final.pth", tmp_path), device="cpu", batch_size=5)
    assert map_of(embed, site) == pytest.approx(results(run)["datasets"]["small/market"]["mAP"])


def test_the_flip_test_carries_over(site, tmp_path):
    embed = Embedder(train(IDM, tmp_path, {"TEST.FLIP.ENABLED": True}), device="cpu")
    pixels = np.random.default_rng(0).integers(256, size=(24, 12, 3), dtype=np.uint8)
    assert np.allclose(embed(pixels), embed(pixels[:, ::-1]), atol=1e-6)
    assert map_of(embed, site) == pytest.approx(
        results(tmp_path)["datasets"]["small/market"]["mAP"]
    )


def test_paths_images_and_arrays_are_alike(idm_run, site):
    embed, path = Embedder(idm_run, device="cpu"), site / "query/0009_c1_00.jpg"
    with Image.open(path) as image:
        pixels = np.array(image)
        rows = embed(
            [path, str(path), image, image.convert("RGBA"), pixels, torch.from_numpy(pixels)]
        )
    assert (rows.shape, rows.dtype) == ((6, 24), np.float32)
    assert np.allclose(np.linalg.norm(rows, axis=1), 1)
    for alone in (path, pixels, pixels[None], iter([path])):
        assert np.allclose(embed(alone), rows, atol=1e-6)
    assert embed([]).shape == (0, 24)
    for wrong in (pixels / 255, pixels.transpose(2, 0, 1), pixels[:0]):
        with pytest.raises(UserError, match="uint8 RGB"):
            embed(wrong)


def test_embed_names_its_model_and_leaves_damaged_images_out(idm_run, site, tmp_path):
    (site / "query/broken.jpg").touch()
    assert "broken.jpg" in succeeds("embed", idm_run, site / "query", "-o", tmp_path / "q.npz")
    with np.load(tmp_path / "q.npz") as stored:
        embed = Embedder(idm_run / "model_0000004.pth")
        assert len(stored["paths"]) == 8
        assert np.allclose(stored["embeddings"], embed(stored["paths"]), atol=1e-6)
        assert (stored["model"], stored["format_version"]) == (embed.model_id, 2)


def test_search_gives_the_same_matches_from_a_folder_and_a_file(idm_run, site, tmp_path):
    gallery, query = site / "bounding_box_test", site / "query"
    succeeds("embed", idm_run, gallery, "-o", tmp_path / "g.npz")
    search = ["search", idm_run, "--query", query, "--top", 99, "--gallery"]
    assert succeeds(*search, gallery) == succeeds(*search, tmp_path / "g.npz")

    succeeds(*search, gallery, "-o", tmp_path / "m.csv", "-o", tmp_path / "m.png")
    rows = list(csv.DictReader((tmp_path / "m.csv").read_text().splitlines()))
    embed, files = Embedder(idm_run), sorted(gallery.iterdir())
    cosines = (embed(files) @ embed(rows[0]["query"]).T)[:, 0]
    assert len(rows) == 8 * 16
    assert [row["gallery"] for row in rows[:16]] == [str(files[i]) for i in np.argsort(-cosines)]
    assert float(rows[0]["cosine"]) == pytest.approx(cosines.max(), abs=1e-5)
    with Image.open(tmp_path / "m.png") as picture:
        assert picture.size == (17 * 70 + 18, 8 * 150 + 6)


def test_a_name_like_a_formula_stays_text(idm_run, site, tmp_path):
    succeeds("embed", idm_run, site / "query/0009_c1_00.jpg", "-o", tmp_path / "g.npz")
    np.savez(tmp_path / "g.npz", **dict(np.load(tmp_path / "g.npz"), paths=["=1+1"]))
    both = ["--gallery", tmp_path / "g.npz", "--query", tmp_path / "g.npz"]
    succeeds("search", idm_run, *both, "-o", tmp_path / "m.csv", "-o", tmp_path / "m.png")
    assert (tmp_path / "m.csv").read_text().splitlines()[1].startswith("'=1+1,1,'=1+1,")


def test_other_embeddings_are_refused(idm_run, site, tmp_path):
    succeeds("embed", idm_run / "model_0000002.pth", site / "query", "-o", tmp_path / "other.npz")
    np.savez(tmp_path / "future.npz", **dict(np.load(tmp_path / "other.npz"), format_version=9))
    (tmp_path / "cut.npz").write_bytes((tmp_path / "other.npz").read_bytes()[:300])
    for name, cause in {"other": "another model", "future": "Upgrade", "cut": "damaged"}.items():
        assert cause in refuses(
            "search", idm_run, "--query", site / "query", "--gallery", tmp_path / f"{name}.npz"
        )
