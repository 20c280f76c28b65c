from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

from reidbridge.clustering.colours import ColourStripes, colour_share, with_view
from reidbridge.data.crops import digest_of
from reidbridge.data.readers.catalog import Entry
from sightings import score
from support import USL, last_periodic, train

RED, BLUE, GREY = (200, 40, 40), (40, 40, 200), (120, 120, 120)


def described(*outfits):
    images = []
    for shirt, trousers, wall in outfits:
        image = Image.new("RGB", (32, 64), wall)
        image.paste(shirt, (8, 0, 24, 32))
        image.paste(trousers, (8, 32, 24, 64))
        images.append(np.float32(image).transpose(2, 0, 1))
    return torch.nn.functional.normalize(ColourStripes()(torch.from_numpy(np.stack(images))))


def test_clothes_and_their_places_count_for_more_than_the_wall_or_the_light():
    dimmer = [tuple(round(0.8 * value) for value in colour) for colour in (RED, BLUE, GREY)]
    first, *others = described(
        (RED, BLUE, GREY), (RED, BLUE, (40, 200, 40)), dimmer, (BLUE, RED, GREY), (RED, RED, GREY)
    )
    cosines = torch.stack(others) @ first
    assert cosines[:2].min() > cosines[2:].max()


def test_the_share_weighs_the_two_cosines():
    views = torch.rand(2, 9, 5, generator=torch.Generator().manual_seed(0))
    looks, tints = (torch.nn.functional.normalize(view - view.mean(0)) for view in views)
    rows = with_view(*views, 0.8)
    torch.testing.assert_close(rows @ rows.T, 0.2 * looks @ looks.T + 0.8 * tints @ tints.T)


@pytest.mark.parametrize(("epochs", "steps"), [(4, 10), (4, 250), (50, 250)])
def test_colours_fade_by_the_sites_end_or_its_thousandth_step(epochs, steps):
    shares = [colour_share(0.8, epoch, epochs, steps) for epoch in (0, 2, 4, 9)]
    assert shares == pytest.approx([0.8, 0.2, 0, 0])


def test_colours_give_an_untrained_network_better_first_clusters(tmp_path):
    crops = sorted(Entry("GeneratedSubway").read("train"), key=lambda crop: crop.path)
    keys = {"DATASETS.TARGETS": "GeneratedSubway", "DATASETS.TESTS": [], "SOLVER.MAX_EPOCH": 1}
    people = {digest_of(Path(crop.path).read_bytes()): int(crop.identity) for crop in crops}
    found = []
    for share in (0, 0.8):
        run = train(USL, tmp_path / str(share), keys | {"CLUSTER.COLOURS": share})
        labels = last_periodic(run)["progress"]["labels"].numpy()
        found.append(score([people[each] for each in sorted(people)], labels))
    assert found[1] > found[0] + 0.15
