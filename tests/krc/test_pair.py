import copy

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from references import assert_matches
from reidbridge import LossHead, load_config
from reidbridge.engine.step import TrainingStep
from reidbridge.krc import transfer
from reidbridge.krc.distillation import MeanLogitsLoss
from reidbridge.krc.pair import ModelPair
from reidbridge.krc.selection import FarthestFromCentroid
from support import KRC, TINY


def members(pair):
    return [pair.working, pair.memory]


def pair_and_batch(**keys):
    torch.manual_seed(0)
    cfg = load_config(KRC, [part for pair in (TINY | keys).items() for part in pair])
    pair = ModelPair(cfg)
    pair.working.start_site(first_class=0, capacity=6, images=16, batch_size=16)
    pair.enter_site(cfg)
    pair.remember()
    for member in members(pair):
        torch.nn.init.normal_(member.heads.weight)
    labels = torch.tensor([0, 0, 1, 1, 2, 2, 3, 3] + [4] * 4 + [5] * 4)
    batch = dict.fromkeys(["targets", "camids", "indices"], labels)
    batch |= {
        "images": 255 * torch.rand(16, 3, 24, 12),
        "reference": True,
        "first_class": 4,
        "classes": 6,
    }
    return cfg, pair, batch


def test_one_backward_pass_equals_the_papers_two_updates():
    cfg, pair, batch = pair_and_batch(**{"SOLVER.OPT": "SGD"})
    models = copy.deepcopy(members(pair))
    TrainingStep(cfg, pair)(batch, rate=0.5, steps_done=0)

    outputs = [model.outputs(batch) for model in models]
    logits = [output.logits[8:] for output in outputs]
    for own, rate in enumerate([0.5, 0.05]):  # lines 4-8 and 9-13 of Algorithm 1
        model, other = models[own], logits[1 - own].detach().clone()
        optimizer = torch.optim.SGD(model.parameters(), rate, weight_decay=5e-4)
        rehearsal = sum(model.losses_of(outputs[own]).values())
        (rehearsal + MeanLogitsLoss().loss(logits[own] / 2, other / 2)).backward()
        optimizer.step()
        torch.testing.assert_close(members(pair)[own].state_dict(), model.state_dict())


class Namesake(LossHead):
    def forward(self, outputs):
        return dict.fromkeys(["loss_anti", "loss_cls_memory"], torch.tensor(7.0))


def test_the_pairs_terms_replace_none_of_a_heads():
    _, pair, batch = pair_and_batch()
    plain = pair(batch)
    pair.working.losses["Namesake"] = Namesake()
    assert_matches(sum(pair(batch).values()), sum(plain.values()) + 14)


def test_lwf_leaves_the_memory_alone_and_guards_the_old_logits_only():
    cfg, pair, batch = pair_and_batch(**{"KRC.REFRESH": False, "KRC.DISTILLATION": "lwf"})
    before, anti = copy.deepcopy(pair.memory.state_dict()), pair(batch)["loss_anti"]
    (gradient,) = torch.autograd.grad(anti, pair.working.heads.weight)
    assert gradient.abs().sum(1).gt(0).tolist() == [True] * 4 + [False] * 2
    TrainingStep(cfg, pair)(batch, rate=0.5, steps_done=0)
    torch.testing.assert_close(pair.memory.state_dict(), before, rtol=0, atol=0)


def test_replay_holds_the_exemplars_to_the_frozen_models_old_logits():
    _, pair, batch = pair_and_batch(**{"KRC.REFRESH": False, "KRC.DISTILLATION": "replay"})
    new = pair.working.outputs(batch).logits[:8, :4] / 2
    old = pair.memory(batch["images"][:8]) @ pair.memory.heads.weight[:4].T / 2
    expected = 4 * (old.softmax(1) * (old.log_softmax(1) - new.log_softmax(1))).sum(1).mean()
    assert_matches(pair(batch)["loss_anti"], expected)


def test_consolidation_blends_weights_and_statistics():
    _, pair, _ = pair_and_batch()
    for member, value in zip(members(pair), (3.0, 6.0), strict=True):
        for tensor in member.state_dict().values():
            tensor.fill_(value)
    pair.consolidate(working_share=1 / 3)
    assert pair.memory is None
    assert all(torch.allclose(value, torch.tensor(5.0)) for value in pair.state_dict().values())


@pytest.mark.parametrize("fuse", [True, False])
def test_features_are_concatenated(fuse):
    _, pair, batch = pair_and_batch(**{"KRC.FEATURE_CONSOLIDATION": fuse})
    torch.nn.init.normal_(pair.memory.backbone.conv1.weight)
    parts = [member(batch) for member in members(pair.eval())]
    assert_matches(pair(batch), torch.cat(parts if fuse else parts[:1], 1))


def test_exemplars_are_the_farthest_of_distinct_identities():
    angles = torch.tensor([0.0, 0.1, -0.9, 1.2]).repeat(5)
    embeddings, labels = (
        F.normalize(torch.stack([angles.cos(), angles.sin()], 1)),
        np.arange(20) // 4,
    )
    rows = FarthestFromCentroid(identities=4, per_identity=2)(
        embeddings, labels, np.random.default_rng(0)
    )
    assert sorted(rows % 4) == [2] * 4 + [3] * 4
    assert len(set(labels[rows])) == 4


def test_transfer_worked_by_hand():
    matrix = [[50, None, None], [44, 60, None], [41, 63, 70]]
    assert transfer.backward_transfer(matrix) == pytest.approx((-6 / 2 + (-9 + 3) / 3) / 2)
    assert transfer.final_backward_transfer(matrix) == pytest.approx((-9 + 3) / 2)
    assert transfer.forward_transfer(matrix, [None, 55, 71]) == pytest.approx((5 - 1) / 2)
    assert transfer.backward_transfer([[50]]) is None
