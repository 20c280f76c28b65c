"""Every recipe's pass on devices that hold no numbers, where a tensor left on the CPU fails.

So does reading a number, which on a GPU would make the host wait.
"""

import contextlib
import itertools
import re

import pytest
import torch
import torch.nn.functional as F
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from reidbridge import Labelling, load_config
from reidbridge.krc.gate import MemoryGate
from reidbridge.krc.pair import ModelPair
from reidbridge.modeling.losses.base import STATISTIC
from reidbridge.modeling.losses.triplet import TripletLoss
from reidbridge.modeling.teacher import build_model
from support import IDM, ROOT, TINY

PAIR_KEYS = ("DISTILLATION", "REFRESH", "FEATURE_CONSOLIDATION")


def tiny(config):
    return load_config(config, [*itertools.chain(*TINY.items()), "KRC.PER_SITE", []])


def recipes():
    """One shipped config for each model that runs different code."""
    found = {}
    for file in sorted((ROOT / "configs").glob("*/**/*.yml"), reverse=True):
        if not file.name.startswith("Base") and file.parent.name != "parts":
            cfg = tiny(file)
            model, mixer = cfg.MODEL, (cfg.MODEL.IDM.MIXER, cfg.MODEL.IDM.STAGE < 0)
            kind = cfg.TRAINER, model.META_ARCHITECTURE, model.LOSSES.NAME, mixer, model.HEADS
            more = model.BN.PER_DOMAIN, model.BACKBONE.WITH_IBN, [cfg.KRC[k] for k in PAIR_KEYS]
            found[repr((kind, more))] = file.relative_to(ROOT).as_posix()
    return sorted(found.values())


def model_and_batch(config):
    """As at a second site, or beside a source."""
    cfg = tiny(config)
    paired = cfg.TRAINER != "SiteTrainer"
    model = ModelPair(cfg) if paired else build_model(cfg)
    labels, cameras = torch.arange(16) // 4, torch.arange(16) % 2
    working = model.working
    working.start_site(first_class=0, capacity=4, images=32, batch_size=16)
    width = working.heads.weight.shape[1]
    working.relabel(Labelling(F.normalize(torch.ones(16, width)), labels, cameras, 0))
    if paired:
        model.remember()
        model.gate = MemoryGate(width)
    rows = {"targets": labels, "camids": cameras, "indices": torch.arange(16)}
    rows["images"] = torch.zeros(16, 3, *cfg.INPUT.SIZE_TRAIN)
    site = {"reference": paired or bool(cfg.DATASETS.TARGETS), "first_class": 2, "classes": 4}
    return model.to(memory_format=torch.channels_last).train(), rows, site


@pytest.fixture(autouse=True)
def dirichlet(monkeypatch):
    """torch can draw these on CUDA, but not without numbers."""
    monkeypatch.setattr(torch, "_sample_dirichlet", torch.empty_like)


def like(tensor, device):
    return torch.empty_strided(tensor.shape, tensor.stride(), dtype=tensor.dtype, device=device)


class OneDevice(TorchDispatchMode):
    """CUDA's rule, which some of the meta device's operations do not enforce."""

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        tensors = [leaf for leaf in tree_leaves((args, kwargs)) if torch.is_tensor(leaf)]
        if len({tensor.device for tensor in tensors if tensor.ndim}) > 1:
            raise RuntimeError(f"{operation} got tensors on two devices.")
        return operation(*args, **(kwargs or {}))


@contextlib.contextmanager
def mixed_precision_on_cuda():
    """torch.autocast switches itself off where there is no GPU."""
    before = torch.get_autocast_dtype("cuda")
    torch.set_autocast_dtype("cuda", torch.bfloat16)
    torch.set_autocast_enabled("cuda", True)
    try:
        yield
    finally:
        torch.set_autocast_enabled("cuda", False)
        torch.set_autocast_dtype("cuda", before)


def forward_on_cuda(config, monkeypatch):
    if torch.__version__ < "2.14" and not torch.cuda.is_available():
        pytest.skip("an older torch's fake convolution may ask the driver")
    model, rows, site = model_and_batch(config)
    with FakeTensorMode(allow_non_fake_inputs=True), torch.no_grad(), mixed_precision_on_cuda():
        state = {
            name: like(value, "cuda")
            for name, value in (*model.named_parameters(), *model.named_buffers())
        }
        batch = {key: like(value, "cuda") for key, value in rows.items()} | site
        losses = torch.func.functional_call(model, state, batch)
        return losses, torch.func.functional_call(model.eval(), state, batch["images"])


def backward_on_meta(config, monkeypatch):
    monkeypatch.setattr(torch, "autocast", lambda *_, **__: contextlib.nullcontext())
    model, rows, site = model_and_batch(config)
    model.to("meta")
    batch = {key: like(value, "meta") for key, value in rows.items()} | site
    with OneDevice():
        sum(v for name, v in model(batch).items() if not name.startswith(STATISTIC)).backward()
    return model


@pytest.mark.parametrize("config", RECIPES := recipes())
def test_the_forward_pass_stays_on_cuda_and_ends_in_float32(config, monkeypatch):
    losses, embeddings = forward_on_cuda(config, monkeypatch)
    assert losses
    kinds = {(value.device.type, value.dtype) for value in (*losses.values(), embeddings)}
    assert kinds == {("cuda", torch.float32)}


@pytest.mark.parametrize("config", RECIPES)
def test_the_backward_pass_reaches_every_parameter_on_its_device(config, monkeypatch):
    model = backward_on_meta(config, monkeypatch)
    if re.search("USL|spcl|cluster_contrast", config):  # no loss of theirs reads the classifier
        del model.heads.weight
    learning = [p for p in model.parameters() if p.requires_grad]
    assert {None if p.grad is None else p.grad.device.type for p in learning} == {"meta"}


class CpuGradient(torch.autograd.Function):
    @staticmethod
    def forward(ctx, features):
        return features.clone()

    @staticmethod
    def backward(ctx, grad):
        return grad @ torch.eye(grad.shape[1])


@pytest.mark.parametrize(
    ("run", "slip", "complaint"),
    [
        (forward_on_cuda, lambda rows: rows * torch.ones(rows.shape[1]), "device"),
        (forward_on_cuda, lambda rows: rows * rows.max().item(), "_local_scalar_dense"),
        (backward_on_meta, lambda rows: rows @ torch.eye(rows.shape[1]), "two devices"),
        (backward_on_meta, CpuGradient.apply, "two devices"),
    ],
)
def test_a_slip_that_the_cpu_forgives_is_caught(run, slip, complaint, monkeypatch):
    monkeypatch.setattr(TripletLoss, "forward", lambda _, out: {"loss": slip(out.features).sum()})
    with pytest.raises(RuntimeError, match=complaint):
        run(IDM, monkeypatch)
