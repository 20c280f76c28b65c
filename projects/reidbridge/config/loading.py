"""Merging files and overrides into the defaults, with messages for what users mistype."""

import logging
from collections.abc import Iterable, Sequence
from functools import cache
from importlib import resources
from pathlib import Path
from typing import Any

import fastreid.config
import yaml
from fastreid.config import CfgNode

from reidbridge.config.choices import chosen, layers, leaves, record_layer
from reidbridge.config.defaults import CONFIG_VERSION, get_cfg
from reidbridge.config.methods import methods
from reidbridge.config.validation import validate
from reidbridge.config.values import NAME_LISTS, convert, is_blank, untyped
from reidbridge.config.yaml_text import Quoted, Setting, read_settings
from reidbridge.errors import UserError, suggest
from reidbridge.files import check_version

logger = logging.getLogger(__name__)

_OTHER_FAMILIES = ("timm/", "build_osnet_backbone", "build_vit_backbone")


def load_config(file: str | Path | Sequence[str | Path], overrides: Sequence[Any] = ()) -> CfgNode:
    """The frozen config of one or several paths or shipped names, with KEY VALUE overrides."""
    cfg = get_cfg()
    record_layer(cfg)
    for each in [file] if isinstance(file, str | Path) else file:
        merge_file(cfg, find_config(str(each), Path()))
    cfg = with_choices(cfg, overrides)
    implied = _for_another_backbone(cfg)
    if "INPUT.SIZE_TRAIN" in chosen(cfg):  # or clustering would see another shape than training
        implied["INPUT.SIZE_TEST"] = cfg.INPUT.SIZE_TRAIN
    for method in methods():
        implied |= method.implied(dict(leaves(cfg)))
    kept = implied.keys() - chosen(cfg)
    return with_overrides(cfg, [word for key in kept for word in (key, implied[key])])


def _for_another_backbone(cfg: CfgNode) -> dict[str, Any]:
    """What a shipped config sets for its own backbone does not hold for one that the user chose."""
    name = cfg.MODEL.BACKBONE.NAME
    if "MODEL.BACKBONE.NAME" not in chosen(cfg):
        return {}
    keys = []
    if name not in (
        layer.values["MODEL.BACKBONE.NAME"] for layer in layers(cfg) if not layer.by_user
    ):
        keys += ["MODEL.BACKBONE.BLOCKS", "MODEL.BACKBONE.STRIPES", "SOLVER.LAYER_DECAY"]
    if name.startswith(_OTHER_FAMILIES):
        keys += ["MODEL.BACKBONE.STEM_POOL", "MODEL.BACKBONE.PRETRAIN_PATH"]
    if name == "build_vit_backbone":  # GeM would cut off its token's negative half
        keys.append("MODEL.HEADS.POOL_LAYER")
    return {key: _defaults()[key] for key in keys}


def parse_config(text: str) -> CfgNode:
    """The config that `CfgNode.dump` wrote. Keys added since then take their defaults.

    Those of a method that has not been imported stay as they are.
    """
    cfg = get_cfg()
    for key, value in leaves(yaml.safe_load(text)):
        if key in _defaults() or key.startswith("CUSTOM."):
            _assign(cfg, key, Quoted(value) if isinstance(value, str) else value)
        else:
            _put(cfg, key, value)
    record_layer(cfg)
    return with_overrides(cfg, ())


def with_choices(cfg: CfgNode, overrides: Sequence[Any]) -> CfgNode:
    """`with_overrides` for those that the user gave, whose keys count as `chosen`.

    Of a repeated key the last value holds, so that a script's words can be followed by others.
    """
    cfg = with_overrides(cfg, overrides)
    keys = [str(key) for key in overrides[::2]]
    for key in NAME_LISTS:
        if keys.count(key) > 1:
            logger.warning(
                '%s is repeated, and the last one holds. For several, give "[a, b]".', key
            )
    record_layer(cfg, keys, by_user=True)
    return cfg


def with_overrides(cfg: CfgNode, overrides: Sequence[Any]) -> CfgNode:
    """A checked, frozen copy with KEY VALUE overrides applied."""
    if len(overrides) % 2:
        raise UserError(f"Overrides come as KEY VALUE pairs; one is incomplete in {overrides}.")
    cfg = cfg.clone()
    cfg.defrost()
    for key, value in zip(overrides[::2], overrides[1::2], strict=True):
        _assign(cfg, str(key), value)
    check_version(cfg.VERSION, CONFIG_VERSION, "The config")
    validate(dict(leaves(cfg)), _defaults())
    cfg.freeze()
    return cfg


def differences(
    old: CfgNode, new: CfgNode, within: Iterable[str], ignoring: Iterable[str] = ()
) -> list[str]:
    """Describe the keys that differ, among those that start with any of `within`."""
    before = dict(leaves(old))
    return [
        f"{key} was {before.get(key)!r} and is {value!r}"
        for key, value in leaves(new)
        if key.startswith(tuple(within))
        and not key.startswith(tuple(ignoring))
        and before.get(key) != value
    ]


def find_config(name: str, folder: Path) -> Path:
    path = folder / Path(name).expanduser()
    if path.is_file():
        return path.resolve()
    installed = _installed()
    if file := installed.get(Path(name).as_posix()):
        return file.resolve()
    raise UserError(f"There is no config file {path}. {suggest(name, installed)}")


def _installed() -> dict[str, Path]:
    """The files of the configs folder, which in a clone may hold the user's own too."""
    root = Path(str(resources.files("reidbridge.configs")))
    return {f"configs/{file.relative_to(root).as_posix()}": file for file in root.rglob("*.yml")}


def _is_users_own(path: Path, keys: set[str]) -> bool:
    """Neither a shipped config, wherever it lies, nor a run's dump of every key.

    A shipped config has its own name on its first line, which a user's copy of it does not.
    """

    def settings(file: Path) -> dict[str, Any]:
        return {key: found.value for key, found in read_settings(file.read_bytes()).items()}

    shipped = any(
        file.name == path.name
        and file.read_bytes().split()[:2] == [b"#", name.encode()]
        and settings(file) == settings(path)
        for name, file in _installed().items()
    )
    return not shipped and not keys >= dict(leaves(fastreid.config.get_cfg())).keys()


def merge_file(cfg: CfgNode, path: Path, including: tuple[Path, ...] = ()) -> None:
    if path in including:
        raise UserError(f"{path} is its own _BASE_, directly or through another file.")
    try:
        settings = read_settings(path.read_bytes())
    except UserError as error:
        raise UserError(f"{path}: {error}") from error
    if not (settings or including):
        raise UserError(f"{path} is empty. Start it with a line such as _BASE_: configs/Base.yml")
    bases = settings.pop("_BASE_", Setting([], 0)).value
    for base in bases if isinstance(bases, list) else [bases]:
        if is_blank(base):
            raise UserError(f"{path}: _BASE_ has no value. Name a file, or delete the line.")
        merge_file(cfg, find_config(str(base), path.parent), (*including, path))
    keys = {key for key in settings if not (is_blank(settings[key].value) and _is_section(key))}
    for key, (value, line) in settings.items():
        try:
            if key in keys:
                _assign(cfg, key, value)
        except UserError as error:
            raise UserError(f"{path}, line {line}: {error}") from error
    record_layer(cfg, keys, _is_users_own(path, keys))


def _defaults() -> dict[str, Any]:
    return _defaults_with(len(methods()))


@cache
def _defaults_with(method_count: int) -> dict[str, Any]:
    return dict(leaves(get_cfg()))


def _is_section(key: str) -> bool:
    return key == "CUSTOM" or any(other.startswith(f"{key}.") for other in _defaults())


def _assign(cfg: CfgNode, key: str, value: Any) -> None:
    if key.startswith("CUSTOM."):
        value = untyped(value)
    elif key in _defaults():
        value = convert(key, value, _defaults())
    elif _is_section(key):
        raise UserError(
            f"{key} is a section, and takes no value such as {value!r}. Set the keys under it; "
            "in a file, each on an indented line as KEY: VALUE, with a space after the colon."
        )
    else:
        raise UserError(f"There is no config key {key}. {suggest(key, _defaults())}")
    _put(cfg, key, value)


def _put(cfg: CfgNode, key: str, value: Any) -> None:
    node, (*parents, name) = cfg, key.split(".")
    for parent in parents:
        node = node.setdefault(parent, CfgNode(new_allowed=True))
        if not isinstance(node, CfgNode):
            raise UserError(f"{key}: {parent} already has a value, so it can hold no keys.")
    node[name] = value
