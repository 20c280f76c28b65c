import pytest
from fastreid.layers import get_norm
from torch import nn

import reidbridge
from support import IDM, records, refusal, saved, train


class Chain(nn.Sequential):
    pass


class Skipping(Chain):
    def forward(self, images):
        return super().forward(images) + images.mean()


@reidbridge.stages_of.register
def _(backbone: Chain):
    return [[block] for block in backbone]


@reidbridge.BACKBONE_REGISTRY.register()
def chain_of_three(cfg):
    blocks = (nn.Sequential(nn.Conv2d(n, 8, 3, 2, 1), get_norm("BN", 8)) for n in (3, 8, 8))
    return (Skipping if cfg.CUSTOM.get("SKIPS") else Chain)(*blocks)


CHAIN = {"MODEL.BACKBONE.NAME": "chain_of_three", "MODEL.BACKBONE.STEM_POOL": "fastreid"}


def test_the_mixer_goes_after_a_declared_stage(tmp_path):
    run = train(IDM, tmp_path, CHAIN | {"MODEL.IDM.STAGE": 1, "SOLVER.MAX_EPOCH": 1})
    assert [len(saved(run)["model"][f"backbone.{n}.1.weight"]) for n in range(3)] == [2, 2, 3]
    assert records(run, "loss_bridge_feat")[0]["loss_bridge_feat"] > 0


@pytest.mark.parametrize(
    ("keys", "cause"),
    [({"MODEL.IDM.STAGE": 3}, "from -1 to 2"), ({"CUSTOM.SKIPS": True}, "do not give its output")],
)
def test_stages_that_do_not_fit_are_refused(tmp_path, keys, cause):
    assert cause in refusal(IDM, tmp_path, CHAIN | keys)
