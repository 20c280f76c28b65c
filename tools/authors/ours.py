"""reidbridge's own trainers with the papers' configs, in float64, with every step noted.

Only the sizes are cut: small images, four BN groups of eight, and a schedule of a few steps.
"""

import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor

from reidbridge import TRAINER_REGISTRY, Site, SiteRecord, load_config
from reidbridge.clustering.labeller import label_site
from reidbridge.config import CfgNode
from reidbridge.engine.launch import Job, launch
from reidbridge.engine.step import TrainingStep

# isort: split
from fastreid.utils import comm

SIZE, GROUPS, HALF = (32, 16), 4, 32
# At the paper's rate, IDM's rounding errors triple with each step on such tiny images.
IDM_RATE = 5e-5
CONFIGS = {
    "baseline": "configs/IDM/ablations/strong_baseline.yml",
    "IDM": "configs/IDM/duke2market.yml",
    "KRC": "configs/KRC/viper_market_sysu_msmt.yml",
}


@dataclass
class Trace:
    """What is compared, by name; and what the authors' code needs to follow the same run."""

    values: dict[str, Tensor] = field(default_factory=dict)
    seconds: list[float] = field(default_factory=list)  # of each step, on the processor
    start: dict[str, Tensor] = field(default_factory=dict)  # the first weights
    batches: list[dict[str, Any]] = field(default_factory=list)
    sites: list[list[tuple[str, int]]] = field(default_factory=list)  # each image, and its label


@contextmanager
def floats(dtype: torch.dtype) -> Iterator[None]:
    """The type of new tensors, and of `Tensor.float`."""
    before = torch.get_default_dtype()
    torch.set_default_dtype(dtype)
    try:
        with (
            mock.patch.object(Tensor, "float", lambda tensor: tensor.to(dtype)),
            mock.patch.object(F, "conv2d", _convolve),
        ):
            yield
    finally:
        torch.set_default_dtype(before)


def _convolve(
    maps: Tensor, weight: Tensor, bias: None, stride: Any, padding: Any, *_: Any
) -> Tensor:
    """As one product. In float64, torch's own takes an image at a time, and five times as long."""
    (height, width), (down, across) = weight.shape[2:], stride
    padded = F.pad(maps, (padding[1], padding[1], padding[0], padding[0]))
    patches = padded.unfold(2, height, down).unfold(3, width, across).permute(0, 2, 3, 1, 4, 5)
    return F.linear(patches.flatten(3), weight.flatten(1)).permute(0, 3, 1, 2).contiguous()


def draw_sites(folder: Path) -> list[str]:
    """Two sets of twelve people in blocks of colour, with eight noisy images of each.

    So XBM holds whole batches: the authors order the rows of one by GPU, and we by domain.
    """
    rng = np.random.default_rng(0)
    for site in "ab":
        (folder / site).mkdir(parents=True, exist_ok=True)
        for person in range(1, 13):
            look = np.kron(rng.uniform(30, 225, (4, 2, 3)), np.ones((8, 8, 1)))
            for shot in range(8):
                pixels = (look + rng.normal(0, 10, look.shape)).clip(0, 255).astype(np.uint8)
                Image.fromarray(pixels).save(
                    folder / site / f"{person:04}_c{1 + shot % 2}_{shot}.png"
                )
    return [str(folder / site) for site in "ab"]


def config(method: str, sites: list[str], steps: int, out: Path) -> CfgNode:
    """Two epochs, with a clustering and a milestone between them; for KRC two at each site."""
    keys: dict[str, Any] = {
        "MODEL.DEVICE": "cpu",
        "MODEL.BACKBONE.PRETRAIN_PATH": "timm/resnet50.tv_in1k",
        "MODEL.BN.GROUP_SIZE": HALF // GROUPS,
        "INPUT.SIZE_TRAIN": SIZE,
        "INPUT.PADDING.SIZE": 1,
        "DATASETS.TESTS": [],
        "DATALOADER.NUM_WORKERS": 0,
        "SOLVER.IMS_PER_BATCH": 2 * HALF,
        "SOLVER.MAX_EPOCH": 2,
        "TEST.SAMPLES": 0,
        "OUTPUT_DIR": out,
    }
    if method == "KRC":
        keys |= {"DATASETS.NAMES": sites, "SOLVER.ITERS_PER_EPOCH": steps // 4, "KRC.PER_SITE": []}
    else:
        keys |= {"DATASETS.NAMES": sites[:1], "DATASETS.TARGETS": sites[1:], "SOLVER.STEPS": [1]}
        keys |= {"SOLVER.ITERS_PER_EPOCH": steps // 2, "CLUSTER.K1": 8, "CLUSTER.K2": 3}
    if method == "IDM":
        keys["SOLVER.BASE_LR"] = IDM_RATE
    return load_config(CONFIGS[method], [word for pair in keys.items() for word in pair])


def statistics_of(network: torch.nn.Module) -> Tensor:
    """Every running mean and variance, in the order of the layers and then of the domains."""
    buffers = dict(network.named_buffers())
    means = [name for name in buffers if name.endswith("running_mean")]
    pairs = [(buffers[name], buffers[name.replace("_mean", "_var")]) for name in means]
    return torch.cat([torch.stack(pair, -2).flatten() for pair in pairs])


def sampled(trace: Trace) -> dict[str, np.ndarray]:
    """Its values, with few enough of the embeddings and statistics to be stored."""
    flat = {name: value.flatten().numpy() for name, value in trace.values.items()}
    return {name: value[:: 211 if len(value) > 2 * HALF else 1] for name, value in flat.items()}


def trace_of(method: str, sites: list[str], steps: int, out: Path, processes: int = 1) -> Trace:
    launch(partial(_train, config(method, sites, steps, out)), "cpu", Job(processes))
    return Trace(**torch.load(out / "trace.pth", weights_only=False))


def _train(cfg: CfgNode) -> None:
    trace, take_step = Trace(), TrainingStep.__call__

    def noted_step(step: TrainingStep, batch: dict[str, Any], *position: Any) -> dict[str, Tensor]:
        if not trace.start:
            trace.start = {name: v.clone() for name, v in step.model.working.state_dict().items()}
        number, started = len(trace.batches), time.process_time()
        with ExitStack() as hooks:
            if mixer := getattr(step.model, "mixer", None):
                note = partial(trace.values.__setitem__, f"factors {number}")
                hooks.enter_context(
                    mixer.register_forward_hook(lambda _, __, found: note(found.detach()))
                )
            losses = take_step(step, batch, *position)
        trace.seconds.append(time.process_time() - started)
        trace.batches.append(batch | {"images": step.model.working.normalise(batch["images"])})
        terms = {name: value for name, value in losses.items() if name.startswith("loss_")}
        trace.values |= {f"{name} {number}": value for name, value in terms.items()}
        return losses

    def clustered(cfg: CfgNode, state: Any, embeddings: Tensor, *others: Any) -> np.ndarray:
        with floats(torch.float32):  # as in every run
            return label_site(cfg, state, embeddings.float(), *others)

    class Noting(TRAINER_REGISTRY.get(cfg.TRAINER)):
        def finish_site(self, site: Site) -> SiteRecord:
            for pool in filter(None, (site.source, site.current)):
                trace.sites.append([*zip(pool.paths, pool.labels.tolist(), strict=True)])
            if site is self.sites[-1]:
                rows = self.extract(self.model, site.current.paths)
                trace.values["embeddings"] = F.normalize(rows)
                trace.values["BN statistics"] = statistics_of(self.model)
            return super().finish_site(site)

    with (
        floats(torch.float64),
        mock.patch("reidbridge.engine.relabelling.label_site", clustered),
        mock.patch.object(TrainingStep, "__call__", noted_step),
        mock.patch("reidbridge.checkpoint.format.Checkpoint.save", lambda *_: None),
    ):
        Noting(cfg).train()
    if comm.is_main_process():
        torch.save(vars(trace), Path(cfg.OUTPUT_DIR, "trace.pth"))
