"""Starting from any re-ID checkpoint: ours, stock fast-reid's, or the papers' authors'."""

import re

import torch
from torch import nn

from reidbridge.modeling.layers.norm import CURRENT, MIXED, REFERENCE, DomainNorm
from reidbridge.modeling.weights.files import State, load_strictly

_AUTHORS_BRANCH = re.compile(r"(.*)\.BN_(S|T|mix)(\.\w+)")
_BRANCHES = {"S": REFERENCE, "T": CURRENT, "mix": MIXED}
_RENAMES = {
    r"^conv\.": "backbone.",
    r"^base\.0\.": "conv1.",
    r"^base\.1\.": "bn1.",
    **{rf"^base\.{stage + 3}\.": f"layer{stage}." for stage in range(1, 5)},
    r"^(conv1|bn1|layer\d)\.": r"backbone.\1.",
    r"^(feat_bn|bottleneck|heads\.bnneck)\.": "heads.bottleneck.0.",
}
_IDM_STEM = re.compile(r"conv\.conv1\.|base\.0\.")
# Only training uses these, and a new run makes its own.
_DROPPED = ("heads.weight", "heads.classifier.", "classifier.", "losses.", "pixel_")


def load_weights(model: nn.Module, state: State, source: object, optional: tuple[str, ...]) -> None:
    """Load every tensor that embeddings depend on into one network, or refuse.

    Names that start with any of `optional` are loaded where they fit.
    """
    state = _join_branches({_our_name(name): value for name, value in state.items()})
    for prefix, module in model.named_modules():
        if isinstance(module, DomainNorm):
            for name in state.keys() & {f"{prefix}.{leaf}" for leaf in module.state_dict()}:
                state[name] = _with_domains(state[name], module.domains)
    kept = {name: value for name, value in state.items() if not name.startswith(_DROPPED)}
    load_strictly(model, kept, source, lambda name: name.startswith((*_DROPPED, *optional)))


def stem_pool_of(state: State) -> str:
    """The MODEL.BACKBONE.STEM_POOL that another program's checkpoint was trained with.

    IDM's code builds on torchvision's ResNet; KRC's, like fast-reid, on fast-reid's.
    """
    return "torchvision" if any(map(_IDM_STEM.match, state)) else "fastreid"


def _our_name(name: str) -> str:
    for pattern, replacement in _RENAMES.items():
        name = re.sub(pattern, replacement, name)
    return name


def _join_branches(state: State) -> State:
    """Stack the BN_S, BN_T and BN_mix tensors of IDM's code as `DomainNorm` holds them."""
    joined = {}
    branches: dict[str, dict[int, torch.Tensor]] = {}
    for name, value in state.items():
        if match := _AUTHORS_BRANCH.fullmatch(name):
            branches.setdefault(match[1] + match[3], {})[_BRANCHES[match[2]]] = value
        else:
            joined[name] = value
    for name, found in branches.items():
        if CURRENT in found:
            joined[name] = torch.stack(
                [found.get(i, found[CURRENT]) for i in range(max(found) + 1)]
            )
    return joined


def _with_domains(value: torch.Tensor, domains: int) -> torch.Tensor:
    """[C] or [d, C] to [domains, C]. The current branch stands in for any that is absent."""
    value = torch.atleast_2d(value)
    current = min(CURRENT, len(value) - 1)
    if domains == 1:
        return value[[current]]
    return value[[branch if branch < len(value) else current for branch in range(domains)]]
