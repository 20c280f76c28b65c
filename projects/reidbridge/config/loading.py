"""Merging files and overrides into the defaults, with messages for what users mistype."""

import ast
import contextlib
from collections.abc import Iterable, Sequence
from importlib import resources
from pathlib import Path
from typing import Any

import fastreid.config
import yaml
from fastreid.config import CfgNode

from reidbridge.config.choices import leaves, record_layer
from reidbridge.config.defaults import CONFIG_VERSION, get_cfg
from reidbridge.config.validation import validate
from reidbridge.errors import UserError, suggest
from reidbridge.files import check_version

_NAME_LISTS = ("DATASETS.NAMES", "DATASETS.TARGETS", "DATASETS.TESTS", "MODEL.LOSSES.NAME")


def load_config(file: str | Path, overrides: Sequence[Any] = ()) -> CfgNode:
    """The frozen config of a path or a shipped name, with KEY VALUE overrides."""
    cfg = get_cfg()
    record_layer(cfg)
    _merge_file(cfg, _find(str(file), Path()), ())
    return with_choices(cfg, overrides)


def parse_config(text: str) -> CfgNode:
    """The config that `CfgNode.dump` wrote. Keys added since then take their defaults."""
    cfg = get_cfg()
    for key, value in leaves(yaml.safe_load(text)):
        _assign(cfg, key, value)
    record_layer(cfg)
    return with_overrides(cfg, ())


def with_choices(cfg: CfgNode, overrides: Sequence[Any]) -> CfgNode:
    """`with_overrides` for those that the user gave, whose keys count as `chosen`."""
    cfg = with_overrides(cfg, overrides)
    record_layer(cfg, map(str, overrides[::2]))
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
    validate(dict(leaves(cfg)), dict(leaves(get_cfg())))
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


def _find(name: str, folder: Path) -> Path:
    path = folder / Path(name).expanduser()
    if path.is_file():
        return path.resolve()
    shipped = _shipped()
    if file := shipped.get(Path(name).as_posix()):
        return file.resolve()
    raise UserError(f"There is no config file {path}. {suggest(name, shipped)}")


def _shipped() -> dict[str, Path]:
    root = Path(str(resources.files("reidbridge.configs")))
    return {f"configs/{file.relative_to(root).as_posix()}": file for file in root.rglob("*.yml")}


def _is_users_own(path: Path, keys: set[str]) -> bool:
    """Neither a shipped config, wherever it lies, nor a run's dump of every key."""
    namesakes = (file for file in _shipped().values() if file.name == path.name)
    shipped = path.read_bytes().split() in (file.read_bytes().split() for file in namesakes)
    return not shipped and not keys >= dict(leaves(fastreid.config.get_cfg())).keys()


def _merge_file(cfg: CfgNode, path: Path, including: tuple[Path, ...]) -> None:
    if path in including:
        raise UserError(f"{path} is its own _BASE_, directly or through another file.")
    try:
        tree = yaml.safe_load(path.read_bytes()) or {}
    except yaml.YAMLError as error:
        raise UserError(f"{path} is not valid YAML: {error}") from error
    if not isinstance(tree, dict):
        raise UserError(f"{path} must hold KEY: VALUE lines, as configs/Base.yml does.")
    bases = tree.pop("_BASE_", [])
    for base in bases if isinstance(bases, list) else [bases]:
        _merge_file(cfg, _find(str(base), path.parent), (*including, path))
    for key, value in leaves(tree):
        try:
            _assign(cfg, key, value)
        except UserError as error:
            raise UserError(f"{path}: {error}") from error
    keys = {key for key, _ in leaves(tree)}
    record_layer(cfg, keys if _is_users_own(path, keys) else ())


def _assign(cfg: CfgNode, key: str, value: Any) -> None:
    *parents, name = key.split(".")
    node = cfg
    if parents[:1] == ["CUSTOM"]:
        for parent in parents:
            node = node.setdefault(parent, CfgNode(new_allowed=True))
        node[name] = _literal(value)
        return
    current = dict(leaves(cfg))
    if key not in current:
        raise UserError(f"There is no config key {key}. {suggest(key, current)}")
    for parent in parents:
        node = node[parent]
    node[name] = _convert(key, value, type(current[key]))


def _literal(value: Any) -> Any:
    """Text as yacs reads it: a Python literal where it is one."""
    if not isinstance(value, str):
        return value
    with contextlib.suppress(ValueError, SyntaxError):
        return ast.literal_eval(value)
    return {"true": True, "false": False}.get(value.lower(), value)


def _unquoted_names(key: str, text: str) -> list[Any]:
    """One name, or several in brackets as a YAML file would list them."""
    if not (text.startswith(("(", "[")) and text.endswith((")", "]"))):
        return [text]
    try:
        return yaml.load(f"[{text[1:-1]}]", yaml.BaseLoader)  # which builds nothing but text
    except yaml.YAMLError as error:
        raise UserError(f"""{key}: quote each entry of {text}, as in "('a', 'b')".""") from error


def _convert(key: str, given: Any, kind: Any) -> Any:
    value = _literal(given)
    if kind is str and isinstance(given, str | Path):
        return value if isinstance(value, str) else str(given)
    if key in _NAME_LISTS and isinstance(given, str | Path) and not isinstance(value, list | tuple):
        value = _unquoted_names(key, _convert(key, given, str))
    if kind in (list, tuple) and isinstance(value, str):
        with contextlib.suppress(yaml.YAMLError):
            value = yaml.safe_load(value)  # a list with bare words, as a config file has it
    if kind in (list, tuple) and isinstance(value, list | tuple):
        return kind(map(str, value) if key in _NAME_LISTS else value)
    if type(value) is kind or (kind is float and type(value) is int):
        return kind(value)
    expected = {
        bool: "True or False",
        int: "a whole number",
        float: "a number",
        str: "text",
    }.get(kind, "a list such as [1, 2]")
    raise UserError(f"{key} takes {expected}, not {given!r}.")
