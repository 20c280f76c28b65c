"""The authors' own `main_worker` on a CPU in float64, with the weights and batches of our run.

Their models, losses, trainers, clustering, optimisers and schedules run unchanged. Stand-ins
replace only the GPUs, the reading of data, scoring and saving.
"""

import importlib.util
import io
import re
import sys
import time
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, redirect_stdout, suppress
from functools import partial
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import Any
from unittest import mock

import numpy as np
import torch
import torch.nn.functional as F
import torchvision
from ours import GROUPS, HALF, IDM_RATE, SIZE, Trace, floats, statistics_of
from PIL import Image
from torch import Tensor, nn

_MEAN, _STD = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]], dtype=torch.float64)
_BRANCHES = {"S": 0, "T": 1, "mix": 2}
_OPTIONS = {
    **{"height": SIZE[0], "width": SIZE[1], "batch_size": HALF, "workers": 0, "num_instances": 4},
    **{"epochs": 2, "lr": 3.5e-4, "weight_decay": 5e-4, "margin": 0.3, "print_freq": 10**6},
    **{"logs_dir": "", "data_dir": ""},
}
_IDM_OPTIONS = {
    **{"dataset_source": 0, "dataset_target": 1, "k1": 8, "k2": 3, "eps": 0.6, "step_size": 1},
    **{"features": 0, "dropout": 0, "stage": 0, "mu1": 0.7, "mu2": 0.1, "mu3": 1, "eval_step": 9},
    **{"use_xbm": True, "ratio": 1, "featureSize": 2048},
}


class Finished(Exception):
    """The authors' script has come as far as our run went."""


class FourGPUs(nn.Module):
    """As DataParallel: each takes a quarter of the rows, and only the first keeps statistics."""

    def __init__(self, module: nn.Module) -> None:
        super().__init__()
        self.module = module

    def forward(self, images: Tensor, *others: Any, **options: Any) -> Any:
        if not self.training:
            return self.module(images)
        before = {name: b for name, b in self.module.named_buffers() if "running" in name}
        copies = [{name: b.clone() for name, b in before.items()} for _ in range(GROUPS)]
        outputs = [
            torch.func.functional_call(self.module, own, (rows, *others), options)
            for own, rows in zip(copies, images.chunk(GROUPS), strict=True)
        ]
        for name, buffer in before.items():
            buffer.copy_(copies[0][name])
        return tuple(map(torch.cat, zip(*outputs, strict=True)))


class Follower:
    """Feeds our batches to the authors' code, and notes what it computes."""

    def __init__(self, ours: Trace) -> None:
        self.ours, self.trace, self.stack = ours, Trace(), ExitStack()
        self.step, self._calls, self._started = -1, defaultdict(int), 0.0

    @contextmanager
    def script(self, root: Path, file: str) -> Iterator[ModuleType]:
        with (
            self.stack,
            floats(torch.float64),
            redirect_stdout(io.StringIO()),
            warnings.catch_warnings(),
        ):
            warnings.simplefilter("ignore")
            self.patch(sys, "path", [str(root), *sys.path])
            for owner in (Tensor, nn.Module):
                self.patch(owner, "cuda", lambda itself: itself)
            self.patch(torch.cuda, "device_count", lambda: GROUPS)
            self.patch(torch.cuda, "is_available", lambda: False)
            self.patch(
                torch, "argsort", lambda rows, dim: rows.argsort(dim).contiguous()
            )  # as in 1.x
            self.patch(time, "sleep", lambda _: None)
            sys.modules["reid.datasets"] = mock.Mock()  # KRC's readers need further packages
            spec = importlib.util.spec_from_file_location("script", root / file)
            assert spec and spec.loader
            spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
            self.patch(module, "Logger", lambda _: io.StringIO())
            self.patch(module, "save_checkpoint", lambda *_, **__: None)
            with suppress(Finished):
                yield module

    def patch(self, owner: Any, name: str, new: Any) -> None:
        self.stack.enter_context(mock.patch.object(owner, name, new))

    def note(self, owner: Any, method: str, names: Callable[[int, Any], dict[str, Tensor]]) -> None:
        """`names` gets the number of the call within its step, and what it returned."""
        original = getattr(owner, method)

        def noting(*arguments: Any, **options: Any) -> Any:
            found, key = original(*arguments, **options), (owner, method, self.step)
            for name, value in names(self._calls[key], found).items():
                self.trace.values[f"{name} {self.step}"] = value.detach().clone()
            self._calls[key] += 1
            return found

        self.patch(owner, method, noting)

    def begin_step(self) -> None:
        self.end_step()
        self.step, self._started = self.step + 1, time.process_time()

    def end_step(self) -> None:
        if self._started:
            self.trace.seconds.append(time.process_time() - self._started)
        self._started = 0

    def half(self, reference: bool) -> tuple[Tensor, Tensor, Tensor]:
        """The images, labels and numbers of one half of this step's batch."""
        batch = self.ours.batches[self.step]
        rows = slice(HALF) if reference else slice(-HALF, None)
        return tuple(
            batch[key][rows].contiguous().clone() for key in ("images", "targets", "indices")
        )

    def whole(self, site: int) -> list[tuple[Any, ...]]:
        """A loader of one batch. Its images are named by their places in our order."""
        paths, labels = zip(*self.ours.sites[site], strict=True)
        pixels = torch.from_numpy(np.stack([Image.open(path) for path in paths])) / 255
        images = ((pixels - _MEAN) / _STD).permute(0, 3, 1, 2).contiguous()
        return [(images, range(len(paths)), torch.tensor(labels), labels, labels)]

    def load_start(self, network: nn.Module) -> None:
        for name, value in network.state_dict().items():
            branch = re.search(r"\.BN_(\w+)", name)
            name = re.sub(r"\.BN_\w+|^conv\.", "", name)
            name = re.sub(r"^(conv1|bn1|layer)", r"backbone.\1", name)
            name = re.sub(r"^(feat_bn|bottleneck)", "heads.bottleneck.0", name)
            name = name.replace("idm1.adaptiveFC", "mixer.fc")
            if name == "classifier.weight":
                value.zero_()
                if len(rows := self.ours.start["heads.weight"]) == len(value):  # KRC's are random
                    value.copy_(rows)
            elif not re.search(r"^idm\d|num_batches_tracked", name):
                own = self.ours.start[name]
                value.copy_(own[_BRANCHES[branch[1]]] if branch else own.view_as(value))

    def finish(self, *networks: nn.Module) -> None:
        self.end_step()
        with torch.no_grad():
            rows = [network.eval()(self.whole(1)[0][0]) for network in networks]
        self.trace.values["embeddings"] = F.normalize(torch.cat(rows, 1))
        self.trace.values["BN statistics"] = torch.cat([*map(statistics_of, networks)])
        raise Finished


def follow_idm(root: Path, ours: Trace, mixes: bool) -> Trace:
    """The target's labels come from their own clustering."""
    run = Follower(ours)

    def data(site: int, _: str) -> SimpleNamespace:
        train = [(place, label, 0) for place, (_, label) in enumerate(ours.sites[site])]
        classes = len({label for _, label, _ in train})
        return SimpleNamespace(site=site, train=train, num_train_pids=classes, query=[], gallery=[])

    class Loader:
        def __init__(self, _: Any, dataset: Any, *__: Any, trainset: Any = None) -> None:
            self.is_source = not dataset.site
            self.labels = {place: label for place, label, _ in trainset or dataset.train}

        def new_epoch(self) -> None:
            run.end_step()

        def next(self) -> tuple[Any, ...]:
            if self.is_source:
                run.begin_step()
            images, _, places = run.half(self.is_source)
            return (
                images,
                None,
                torch.tensor([self.labels[p] for p in places.tolist()]),
                None,
                places,
            )

    def on_gpus(network: nn.Module) -> FourGPUs:
        run.load_start(network)
        return FourGPUs(network)

    with run.script(root, f"examples/train_{'idm' if mixes else 'baseline'}.py") as script:
        trainers, features = sys.modules["idm.trainers"], script.extract_features
        run.patch(torchvision.models.ResNet, "load_state_dict", lambda *_: None)
        run.patch(torchvision.models.WeightsEnum, "get_state_dict", lambda *_, **__: None)
        run.patch(script, "nn", SimpleNamespace(DataParallel=on_gpus))
        run.patch(script, "get_data", data)
        run.patch(script, "get_train_loader", Loader)
        run.patch(script, "get_test_loader", lambda dataset, *_, **__: run.whole(dataset.site))
        run.patch(script, "extract_features", lambda *a, **k: run.end_step() or features(*a, **k))
        run.patch(script.Evaluator, "evaluate", lambda itself, *_, **__: run.finish(itself.model))
        for loss, names in {
            "CrossEntropyLabelSmooth": lambda _, v: {"loss_cls": v},
            "TripletLoss": lambda _, v: {"loss_triplet": v},
            "TripletLossXBM": lambda _, v: {"loss_xbm": v},
            "BridgeProbLoss": lambda _, v: {"loss_cls": 0.3 * v[0], "loss_bridge_pred": 0.7 * v[1]},
            "BridgeFeatLoss": lambda _, v: {"loss_bridge_feat": 0.1 * v},
            "DivLoss": lambda _, v: {"loss_div": v},
        }.items():
            run.note(getattr(trainers, loss), "forward", names)
        run.note(trainers.IDM_Trainer, "_forward", lambda _, v: {"factors": v[2]})
        own = {"arch": "resnet50_idm" if mixes else "resnet50", "iters": len(ours.batches) // 2}
        own |= {"lr": IDM_RATE} if mixes else {}
        script.main_worker(SimpleNamespace(**_OPTIONS | _IDM_OPTIONS | own))
    return run.trace


def follow_krc(root: Path, ours: Trace) -> Trace:
    """Through their first two sites."""
    run, steps = Follower(ours), len(ours.batches) // 4

    class Loader:
        def __len__(self) -> int:
            return steps

        def new_epoch(self) -> None:
            pass

        def next(self) -> tuple[Any, ...]:
            run.begin_step()
            images, labels, _ = run.half(reference=False)
            return images, None, labels - ours.batches[run.step]["first_class"], None, None

        def __iter__(self) -> Iterator[tuple[Any, ...]]:
            images, labels, _ = run.half(reference=True)
            yield images, None, labels, None, None

    def data(name: str, *_: Any) -> tuple[Any, ...]:
        site = int(name != "viper")
        classes = len({label for _, label in ours.sites[site]})
        return SimpleNamespace(query=[]), classes, Loader(), None, run.whole(site)

    def score(*arguments: Any, old_model: Any = None, **_: Any) -> tuple[int, int]:
        run.end_step()
        return run.finish(arguments[2], arguments[5]) if len(arguments) > 5 else (0, 0)

    with run.script(root, "continual_train.py") as script:
        trainer, train = sys.modules["reid.trainer"], script.Trainer.train

        class OnGPUs(FourGPUs, sys.modules["reid.models.layers"].MetaModule):
            def __init__(self, network: nn.Module) -> None:
                super().__init__(network)
                run.load_start(network)

        def named(*names: str) -> Callable[[int, Any], dict[str, Tensor]]:
            return lambda call, v: {f"loss_{names[call]}": v[0] if isinstance(v, tuple) else v}

        run.patch(script, "DataParallel", OnGPUs)
        run.patch(
            script, "build_resnet_backbone", partial(script.build_resnet_backbone, pretrain=False)
        )
        run.patch(script, "get_data", data)
        run.patch(script, "select_replay_samples", lambda *_, **__: (Loader(), None))
        run.patch(script, "eval_func", score)
        run.patch(
            script.Trainer, "train", lambda *a, **k: train(*a, **k | {"train_iters": _Steps(steps)})
        )
        run.note(trainer.CrossEntropyLabelSmooth, "forward", named("cls", "cls_memory"))
        run.note(trainer.SoftTripletLoss, "forward", named("triplet", "triplet_memory"))
        run.note(
            trainer.TripletLoss, "forward", named("exemplar_triplet", "exemplar_triplet_memory")
        )
        run.note(script.Trainer, "loss_kd_js", named("cali", "anti"))
        script.main_worker(SimpleNamespace(**_OPTIONS, evaluate=False, warmup_step=10))
    return run.trace


class _Steps(int):
    """Their log divides by a quarter of an epoch's steps, which may be fewer than four here."""

    def __floordiv__(self, other: int) -> int:
        return max(1, int(self) // other)
