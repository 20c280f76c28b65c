import pytest
import torch
import torch.nn.functional as F
from fastreid.modeling import build_model as build_with_fast_reid

from references import assert_matches
from reidbridge import Labelling, LossHead, Outputs, UserError, load_config
from reidbridge.modeling.layers.norm import DomainNorm
from reidbridge.modeling.losses.proxies import CameraProxyLoss
from reidbridge.modeling.losses.triplet import TripletLoss
from reidbridge.modeling.losses.xbm import XBMLoss
from support import IDM, records, train


def model_of(*overrides):
    small = ["MODEL.DEVICE", "cpu", "MODEL.BACKBONE.PRETRAIN", False, "INPUT.SIZE_TRAIN", [32, 16]]
    cfg = load_config("configs/IDM/duke2market.yml", [*small, "MODEL.BN.GROUP_SIZE", 2, *overrides])
    return build_with_fast_reid(cfg)


@pytest.mark.parametrize(
    ("stage", "first_mixed_norm", "variant"),
    [(-1, "bn1", "SE"), (0, "layer1.0.bn1.BN", "IBN"), (2, "layer3.0.bn1", "NL")],
)
def test_resnet_50_trains_with_a_third_branch_after_the_mixer(stage, first_mixed_norm, variant):
    model = model_of("MODEL.IDM.STAGE", stage, f"MODEL.BACKBONE.WITH_{variant}", True)
    norms = {n: m.domains for n, m in model.backbone.named_modules() if isinstance(m, DomainNorm)}
    assert next(name for name, domains in norms.items() if domains == 3) == first_mixed_norm
    assert model.heads.bottleneck[0].domains == 3

    model.start_site(first_class=0, capacity=9, images=8, batch_size=4)
    torch.nn.init.normal_(model.heads.weight)
    images, labels = 255 * torch.rand(4, 3, 32, 16), torch.arange(4)
    batch = dict.fromkeys(["targets", "camids", "indices"], labels) | {
        "reference": True,
        "first_class": 0,
        "classes": 4,
    }
    before = images.clone()
    sum(model(batch | {"images": images}).values()).backward()
    assert torch.equal(images, before)
    assert all(p.grad is not None for p in model.parameters() if p.requires_grad)
    assert model.heads.weight.grad.abs().sum(1).gt(0).tolist() == [True] * 4 + [False] * 5
    assert model.eval()(images).shape == (4, 2048)


@pytest.mark.parametrize(("family", "depth"), [("osnet", "x0_25"), ("vit", "small")])
def test_a_wrong_depth_is_met_with_the_familys_own(family, depth):
    with pytest.raises(UserError, match=f"Set it to {depth}"):
        model_of("MODEL.BACKBONE.NAME", f"build_{family}_backbone")


def test_relabelling_rewrites_the_current_sites_rows_only():
    model = model_of("MODEL.BACKBONE.NAME", "tiny_resnet")
    model.start_site(first_class=0, capacity=5, images=8, batch_size=4)
    torch.nn.init.ones_(model.heads.weight)
    embeddings, labels = F.normalize(torch.randn(4, 24)), torch.tensor([2, -1, 3, 2])
    model.relabel(Labelling(embeddings, labels, labels, first_class=2))
    rows = F.normalize(torch.stack([embeddings[0] + embeddings[3], embeddings[2]]))
    assert_matches(model.heads.weight, torch.cat([torch.ones(2, 24), rows, torch.ones(1, 24)]))


@pytest.mark.parametrize(
    ("stale", "expected"),
    [("keep", [6, 1, 5, 5]), ("drop", [-1, 1, -1, -1]), ("relabel", [9, 1, 7, -1])],
)
def test_the_queue_wraps_and_treats_stale_entries_as_asked(stale, expected):
    queue = XBMLoss(margin=0.3, stale=stale)
    queue.start_site(images=4, batch_size=3, feature_width=2)
    queue.enqueue(torch.zeros(3, 2), torch.tensor([0, 1, 5]), torch.tensor([0, 0, 0]))
    queue.enqueue(torch.zeros(2, 2), torch.tensor([5, 6]), torch.tensor([1, 2]))
    queue.relabel(Labelling(None, torch.tensor([7, -1, 9]), None, first_class=5))
    assert queue.labels.tolist() == expected


def random_outputs():
    features = torch.randn(8, 4, generator=torch.Generator().manual_seed(0)).requires_grad_()
    labels = torch.arange(8) // 2
    return Outputs(features, features, features, labels, labels, labels, reference_rows=4)


@pytest.mark.parametrize("normalise", [False, True])
@pytest.mark.parametrize("hard", [False, True])
def test_a_queue_of_one_batch_gives_fast_reids_triplet_loss(normalise, hard):
    keys = ["MODEL.LOSSES.TRI.NORM_FEAT", normalise, "MODEL.LOSSES.TRI.HARD_MINING", hard]
    cfg, outputs = load_config(IDM, keys), random_outputs()
    queue = XBMLoss(cfg)
    queue.start_site(images=12, batch_size=8, feature_width=4)
    loss = queue(outputs)["loss_xbm"]
    assert_matches(loss, TripletLoss(cfg)(outputs)["loss_triplet"])
    assert torch.autograd.grad(loss, outputs.features)[0].isfinite().all()


class Clashing(LossHead):
    def forward(self, outputs):
        return dict.fromkeys(["total_loss", "stats/loss_cls"], torch.tensor(7.0))


def test_terms_of_one_name_all_count():
    heads = ["CrossEntropyLoss", "TripletLoss", "RehearsalLoss", "TripletLoss"]
    model = model_of("MODEL.BACKBONE.NAME", "tiny_resnet", "MODEL.LOSSES.NAME", heads)
    model.losses["Clashing"], outputs = Clashing(), random_outputs()
    entropy, triplet, rehearsal, _ = (head(outputs) for head in model.losses.values())
    assert model.losses_of(outputs) == {
        **entropy,
        **triplet,
        "loss_triplet_2": triplet["loss_triplet"],
        "loss_cls_2": rehearsal["loss_cls"],
        "loss_triplet_3": rehearsal["loss_triplet"],
        "loss_exemplar_triplet": rehearsal["loss_exemplar_triplet"],
        "total_loss_2": 7,
        "stats/loss_cls_3": 7,
    }


def test_the_proxy_loss_worked_by_hand():
    head, axes = CameraProxyLoss(temperature=0.5, momentum=0.2), torch.eye(4)
    head.relabel(Labelling(axes, torch.tensor([3, 3, 4, -1]), torch.tensor([0, 1, 0, 0]), 3))
    image, label, camera = torch.tensor([[0.8, 0, 0.6, 0]]), torch.tensor([3]), torch.tensor([0])
    loss = head(Outputs(image, 5 * image, None, label, camera, camera, reference_rows=0))
    own, other_camera, other_cluster = torch.tensor([1.6, 0, 1.2]).exp()
    within = -(own / (own + other_cluster)).log()
    across = -(torch.stack([own, other_camera]) / (own + other_camera + other_cluster)).log().mean()
    assert_matches(loss["loss_proxy"], within + across)
    assert_matches(head.proxies, torch.cat([F.normalize(0.2 * axes[:1] + 0.8 * image), axes[1:3]]))


def test_with_parts_half_of_the_proxy_loss_goes_to_each_alone():
    generator, labels = torch.Generator().manual_seed(0), torch.arange(6) // 2
    rows, images = F.normalize(torch.randn(2, 6, 2, 4, generator=generator), dim=3)
    cameras = torch.arange(6) % 2

    def loss(columns, parts=1):
        head = CameraProxyLoss(temperature=0.5, momentum=0.2, parts=parts)
        head.relabel(Labelling(F.normalize(rows.flatten(1)[:, columns]), labels, cameras, 0))
        own = images.flatten(1)[:, columns]
        return head(Outputs(own, own, None, labels, cameras, cameras, 0))["loss_proxy"]

    expected = loss(slice(8)) / 2 + (loss(slice(4)) + loss(slice(4, 8))) / 4
    assert_matches(loss(slice(8), parts=2), expected)


def test_a_stock_fast_reid_recipe_trains(tmp_path):
    stock = {
        "MODEL.META_ARCHITECTURE": "Baseline",
        "MODEL.HEADS.NAME": "EmbeddingHead",
        "MODEL.HEADS.CLS_LAYER": "CircleSoftmax",
        "MODEL.HEADS.POOL_LAYER": "GeneralizedMeanPoolingP",
        "MODEL.HEADS.EMBEDDING_DIM": 10,
        "MODEL.HEADS.NECK_FEAT": "after",
        "MODEL.LOSSES.NAME": ["CrossEntropyLoss", "CircleLoss", "Cosface", "XBMLoss"],
        "DATALOADER.SAMPLER_TRAIN": "TrainingSampler",
        "SOLVER.CLIP_GRADIENTS.ENABLED": True,
    }
    assert {"loss_cls", "loss_circle", "loss_cosface"} < records(train(IDM, tmp_path, stock), "lr")[
        0
    ].keys()
