import numpy as np
import pytest
from sklearn.linear_model import Ridge

from reidbridge import Embedder
from reidbridge.deploy.space_map import SpaceMap, _ridge_maps
from support import KRC, refuses, succeeds, train


def unit(rows):
    return (rows / np.linalg.norm(rows, axis=1, keepdims=True)).astype(np.float32)


def fitted(old, new):
    return SpaceMap.fitted(old, new, checked=np.arange(len(old)) % 5 == 0)


@pytest.fixture(scope="module")
def first_site(datasets, tmp_path_factory):
    return train(KRC, tmp_path_factory.mktemp("first"), {"DATASETS.NAMES": "small/viper"})


@pytest.fixture
def gallery(first_site, site, tmp_path):
    succeeds("embed", first_site, site / "bounding_box_test", "-o", tmp_path / "old.npz")
    return tmp_path / "old.npz"


def test_without_common_axes_it_is_scikit_learns_ridge_regression():
    rng = np.random.default_rng(0)
    old, new = unit(rng.normal(size=(90, 12))), unit(rng.normal(size=(90, 7)))
    (found,) = _ridge_maps(old, new, [0.3])
    expected = Ridge(0.3 * old.var(0).mean() * len(old)).fit(old, new)
    assert np.allclose(found(old), unit(expected.predict(old)), atol=1e-4)


def test_a_rotation_is_recovered():
    rng = np.random.default_rng(1)
    old, turn = unit(rng.normal(size=(400, 16))), np.linalg.qr(rng.normal(size=(16, 16)))[0]
    new = unit(old @ turn)
    fit = fitted(old[:300], new[:300]).fit_to(old[300:], new[300:])
    assert fit.cosine > 0.9999
    assert fit.neighbours > 0.99


@pytest.mark.parametrize(("before", "after"), [(1, 1), (1, 2), (2, 1)])
def test_directions_that_the_pictures_do_not_show_are_kept(before, after):
    """With fewer pictures than axes, and a pair of networks on either side."""
    rng = np.random.default_rng(2)
    people = rng.normal(size=(230, 128))
    old, new = (
        unit(np.tile(people, halves) + 0.1 * rng.normal(size=(230, 128 * halves)))
        for halves in (before, after)
    )
    assert fitted(old[:30], new[:30]).fit_to(old[30:], new[30:]).cosine > 0.98


def test_a_gallery_outlives_its_crops(site, datasets, tmp_path):
    """The new model is a pair, of twice the width."""
    keys = {"MODEL.BN.RUNNING": "all", "MODEL.HEADS.NEW_CLASSES": "centroids"}
    first_site = train(KRC, tmp_path / "old", keys | {"DATASETS.NAMES": "small/viper"})
    krc_run, gallery = train(KRC, tmp_path / "new", keys), tmp_path / "old.npz"
    succeeds("embed", first_site, site / "bounding_box_test", "-o", gallery)
    content, new = gallery.read_bytes(), tmp_path / "new.npz"
    true_rows = Embedder(krc_run)(np.load(gallery)["paths"])
    for crop in (site / "bounding_box_test").iterdir():
        crop.unlink()
    search = ["search", krc_run, "--query", site / "query", "--gallery"]
    assert "reidbridge migrate" in refuses(*search, gallery)

    images = [datasets / "small/cuhk03", krc_run / "exemplars"]
    output = succeeds("migrate", first_site, krc_run, gallery, "--images", *images, "-o", new)
    assert "were held out" in output
    assert gallery.read_bytes() == content
    assert np.load(new)["paths"].tolist() == np.load(gallery)["paths"].tolist()
    errors = np.linalg.norm(np.load(new)["embeddings"] - true_rows, axis=1)
    assert errors.mean() < 0.75 * np.linalg.norm(true_rows - true_rows.mean(0), axis=1).mean()
    assert "bounding_box_test" in succeeds(*search, new)
    succeeds("migrate", first_site, krc_run, gallery, "--images", *images, "-o", new)


def test_no_gallery_is_lost_and_no_wrong_one_written(first_site, krc_run, idm_run, gallery, site):
    unused = gallery.with_name("new.npz")

    def refusal(old=first_site, new=krc_run, images=site, output=unused):
        return refuses("migrate", old, new, gallery, "--images", images, "-o", output)

    link, other = gallery.with_name("link.npz"), gallery.with_name("other.npz")
    link.symlink_to(gallery)
    succeeds("embed", idm_run, site / "query", "-o", other)
    assert "the gallery itself" in refusal(output=gallery)
    assert "the gallery itself" in refusal(output=link)
    assert "another gallery" in refusal(output=other)
    assert "other order" in refusal(old=krc_run, new=first_site)
    assert "checkpoint that embedded it" in refusal(old=idm_run)
    assert "8 different pictures" in refusal(images=site / "query")
    assert not unused.exists()


def test_embed_adds_and_replaces_only_what_it_makes_again(first_site, krc_run, gallery, site):
    folder, before = site / "bounding_box_test", dict(np.load(gallery))
    renamed, *_ = files = sorted(folder.iterdir())
    original = renamed.read_bytes()
    renamed.write_bytes(min(site.glob("query/*")).read_bytes())
    assert "17 in all" in succeeds("embed", first_site, *files[:5], "-o", gallery)
    assert np.load(gallery)["embeddings"][:16] == pytest.approx(before["embeddings"], abs=1e-5)
    assert "not make 1 of them again" in refuses("embed", krc_run, folder, "-o", gallery)
    (folder / "back.jpg").write_bytes(original)
    succeeds("embed", krc_run, folder, "-o", gallery)
    assert np.load(gallery)["model"] == Embedder(krc_run).model_id


def test_a_migrated_row_is_marked_yields_to_an_exact_one_and_is_mapped_once(
    first_site, krc_run, idm_run, gallery, site, tmp_path
):
    second, third, images = tmp_path / "2.npz", tmp_path / "3.npz", ["--images", site]
    exact = [*sorted(site.glob("bounding_box_test/*"))[:2], *site.glob("query/*")]
    succeeds("embed", krc_run, *exact[1:], "-o", second)
    succeeds("migrate", first_site, krc_run, gallery, *images, "-o", second)
    succeeds("embed", krc_run, exact[0], "-o", second)
    found = dict(np.load(second))
    unmarked = found["origins"] == ""
    assert set(found["paths"][unmarked]) == {*map(str, exact)}
    assert found["origins"][~unmarked].tolist() == [Embedder(first_site).model_id] * 14
    true_rows = Embedder(krc_run)(found["paths"][unmarked])
    assert found["embeddings"][unmarked] == pytest.approx(true_rows, abs=1e-5)

    again = ["migrate", krc_run, idm_run, second, *images, "-o", third]
    assert "14 rows" in refuses(*again)
    assert len(np.load(third)["paths"]) == 10
    succeeds("migrate", first_site, idm_run, gallery, *images, "-o", third)
    succeeds(*again)
    assert len(np.load(third)["paths"]) == 24


def test_several_galleries_are_searched_as_one(first_site, gallery, site, tmp_path):
    folders = [site / "bounding_box_test", site / "bounding_box_train"]
    succeeds("embed", first_site, *folders, "-o", tmp_path / "both.npz")

    def matches(*galleries):
        table = succeeds("search", first_site, "--query", site / "query", *galleries)
        return [line.split()[:3] for line in table.splitlines()]

    expected = matches("--gallery", tmp_path / "both.npz")
    assert matches("--gallery", gallery, folders[1]) == expected
    assert matches("--gallery", gallery, "--gallery", tmp_path / "both.npz") == expected
