import signal

import numpy as np
import pytest
import torch
from fastreid.data.transforms import build_transforms
from torchvision import transforms

from reidbridge import UserError, load_config
from reidbridge.data import loader
from reidbridge.data.augmentation import DRAWS_PER_IMAGE, BatchAugmentation
from reidbridge.data.images import load_image
from reidbridge.data.resize import Resize
from support import IDM, assert_same_weights, train

CPU = torch.device("cpu")


def augmented(images, *overrides):
    draws = np.random.default_rng(0).random((len(images), DRAWS_PER_IMAGE))
    return BatchAugmentation(load_config(IDM, overrides), CPU)(images, draws)


@pytest.mark.parametrize("crop", [False, True])
def test_the_test_transform_is_fast_reids(site, crop):
    cfg = load_config(IDM, ["INPUT.CROP.ENABLED", crop, "INPUT.CROP.SIZE", [50, 30]])
    image = load_image(site / "query/0009_c1_00.jpg")
    theirs = build_transforms(cfg, is_train=False)(image)
    assert np.array_equal(Resize.for_testing(cfg)(image), theirs.permute(1, 2, 0))


@pytest.mark.parametrize("mode", ["constant", "edge", "reflect", "symmetric"])
def test_flips_and_shifts_are_exactly_those_torchvision_can_give(mode):
    image = torch.arange(1, 61, dtype=torch.uint8).view(5, 4, 3)
    padded = transforms.Pad(1, padding_mode=mode)(image.permute(2, 0, 1).float())
    crops = [padded[:, y : y + 5, x : x + 4] for y, x in np.ndindex(3, 3)]
    possible = {tuple(one.flatten().tolist()) for crop in crops for one in (crop, crop.flip(2))}
    keys = ["INPUT.PADDING.SIZE", 1, "INPUT.PADDING.MODE", mode, "INPUT.REA.ENABLED", False]
    found = augmented(image.repeat(300, 1, 1, 1), *keys)
    assert {tuple(one.flatten().tolist()) for one in found} == possible


def test_erasing_covers_what_torchvisions_does():
    torch.manual_seed(0)
    erase = transforms.RandomErasing(0.5, value=1)
    theirs = torch.stack([erase(torch.zeros(1, 32, 16)) for _ in range(4000)])[:, 0]
    black = torch.zeros(4000, 32, 16, 3, dtype=torch.uint8)
    ours = (augmented(black, "INPUT.REA.BOXES", "torchvision")[:, 0] > 0).float()
    assert ours.amax((1, 2)).mean() == pytest.approx(0.5, abs=0.03)
    assert (ours.mean(0) - theirs.mean(0)).abs().max() < 0.035


@pytest.mark.parametrize(("images_cached", "decodings"), [(0, 16), (3, 13), (99, 8)])
def test_the_cache_saves_decoding_up_to_its_limit(site, monkeypatch, images_cached, decodings):
    paths, resize, decoded = [str(file) for file in (site / "query").iterdir()], Resize((8, 4)), []
    monkeypatch.setattr(loader, "load_image", lambda path: decoded.append(path) or load_image(path))
    images = loader.ImageLoader(CPU, cache_bytes=images_cached * 8 * 4 * 3)
    for _ in range(2):
        found = torch.cat(list(images.batches([paths[:5], paths[5:]], resize)))
        assert np.array_equal(found, [resize(load_image(path)) for path in paths])
    assert len(decoded) == decodings


def test_an_image_that_vanishes_during_a_run_is_named():
    with pytest.raises(UserError, match=r"gone\.jpg: no such file"):
        list(loader.ImageLoader(CPU, workers=1).batches([["gone.jpg"]], Resize((8, 4))))


def test_fast_reids_other_transforms_do_not_depend_on_the_workers(tmp_path, idm_run):
    keys = {f"INPUT.{name}.ENABLED": True for name in ("AFFINE", "AUGMIX", "AUTOAUG", "CJ")}
    keys |= {"INPUT.AUGMIX.PROB": 0.3, "INPUT.AUTOAUG.PROB": 0.3}
    alone, helped = (
        train(IDM, tmp_path / str(n), keys | {"DATALOADER.NUM_WORKERS": n}) for n in (0, 2)
    )
    assert_same_weights(alone, helped)
    with pytest.raises(AssertionError):
        assert_same_weights(alone, idm_run)


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_a_worker_outlives_a_signal_that_comes_while_it_starts(site, monkeypatch, stop):
    start = loader._start_worker
    monkeypatch.setattr(loader, "_start_worker", lambda at: signal.raise_signal(stop) or start(at))
    monkeypatch.setattr(loader, "_WORKER_GRACE_SECONDS", 1)
    paths = [str(file) for file in (site / "query").iterdir()]
    [batch] = loader.ImageLoader(CPU, workers=1).batches([paths], Resize((8, 4)))
    assert len(batch) == len(paths)
    assert not signal.pthread_sigmask(signal.SIG_BLOCK, [])


def test_the_papers_configs_erase_as_their_authors_code_does():
    """Theirs covers 20% on average, is tall in 82%, and is filled with RGB (152, 142, 127)."""
    cfg = load_config("configs/IDM/duke2market.yml", ["INPUT.REA.PROB", 1, "INPUT.PADDING.SIZE", 0])
    draws = np.random.default_rng(0).random((3000, DRAWS_PER_IMAGE))
    black = torch.zeros(3000, 64, 32, 3, dtype=torch.uint8)
    images = BatchAugmentation(cfg, torch.device("cpu"))(black, draws)
    erased = images[:, 0] > 0
    assert erased.float().mean() == pytest.approx(0.20, abs=0.01)
    assert (erased.any(2).sum(1) > erased.any(1).sum(1)).float().mean() == pytest.approx(
        0.82, abs=0.03
    )
    assert images.amax((0, 2, 3)).round().tolist() == [152, 142, 127]
