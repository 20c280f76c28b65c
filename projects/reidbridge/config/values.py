"""From what was typed to a value. The key's type decides, and never the look of the text."""

import ast
import contextlib
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml

from reidbridge.config.methods import methods
from reidbridge.config.yaml_text import Bare, Quoted, read_list
from reidbridge.errors import UserError

NAME_LISTS = (
    "DATASETS.NAMES",
    "DATASETS.TARGETS",
    "DATASETS.TESTS",
    "KD.MODEL_CONFIG",
    "KD.MODEL_WEIGHTS",
    "MODEL.FREEZE_LAYERS",
    "MODEL.LOSSES.NAME",
)
_TRUTH = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_NOTHING = ("", "~", "null")
_EXPECTED = {bool: "True or False", int: "a whole number", float: "a number", str: "text"}


def is_blank(given: Any) -> bool:
    """Whether a file gives a key no value."""
    return isinstance(given, Bare) and given.lower() in _NOTHING


def convert(key: str, given: Any, defaults: Mapping[str, Any]) -> Any:
    """`given` as the type that `key` has among the dotted `defaults`."""
    kind: Any = type(defaults[key])
    expected = _EXPECTED.get(kind, "a list such as [1, 2]")
    if is_blank(given):
        empty = {str: ', or "" for none', list: ", or [] for none", tuple: ", or [] for none"}
        raise UserError(f"{key} has no value. Give {expected}{empty.get(kind, '')}.")
    try:
        if key in NAME_LISTS:
            return kind(_names(key, given))
        if any(key in method.site_rules for method in methods()):
            return [_site_rule(rule, defaults) for rule in _items(given)]
        if kind in (list, tuple):
            return kind(map(_number, _items(given)))
        return _text(key, given) if kind is str else _scalar(given, kind)
    except UserError:
        raise
    except (ValueError, KeyError, yaml.YAMLError) as error:
        raise UserError(f"{key} takes {expected}, not {given!r}.") from error


def untyped(given: Any) -> Any:
    """For a key under CUSTOM: a Python literal where the text is one.

    Text in quotes stays text, but for a value that prints as it was typed: 0.5, and not 1.10.
    """
    if isinstance(given, list):
        return [_untyped_item(item) for item in given]
    if isinstance(given, dict):
        return {untyped(Bare(key)): _untyped_item(item) for key, item in given.items()}
    if isinstance(given, Quoted):
        value = untyped(str(given))
        return value if repr(value) == given and value is not None else str(given)
    if isinstance(given, Path):
        return str(given)
    if not isinstance(given, str):
        return given
    if is_blank(given):
        return None
    if given.lower() in (_TRUTH if isinstance(given, Bare) else ("true", "false")):
        return _TRUTH[given.lower()]
    with contextlib.suppress(ValueError, SyntaxError, TypeError):
        if isinstance(value := ast.literal_eval(given), str | int | float | list | tuple | None):
            return value
    return str(given)


def _untyped_item(item: Any) -> Any:
    return str(item) if type(item) in (str, Quoted) else untyped(item)


def _scalar(given: Any, kind: Any) -> Any:
    if isinstance(given, str):
        return _TRUTH[given.strip().lower()] if kind is bool else kind(given)
    if type(given) is kind or (kind is float and type(given) is int):
        return kind(given)
    raise ValueError(given)


def _number(given: Any) -> float:
    try:
        return _scalar(given, int)
    except ValueError:
        return _scalar(given, float)


def _text(key: str, given: Any) -> str:
    if not isinstance(given, str | Path):
        raise ValueError(given)
    text = str(given)
    if re.search(r"[\0-\x1f]", text):
        raise UserError(
            f"{key}: {text!r} holds a control character. Write a path with / or in 'single quotes'."
        )
    if re.fullmatch(r"[‘“„].*[’”“]", text):
        raise UserError(f"{key}: {text} is in typographic quotes. Use straight ones, or none.")
    return text[1:-1] if re.fullmatch(r"""'[^']*'|"[^"]*\"""", text) else text


def _names(key: str, given: Any) -> list[str]:
    """One name, or a list of them."""
    if isinstance(given, str | Path) and not re.fullmatch(
        r"[(\[].*[)\]]|['\"].*,.*", str(given).strip()
    ):
        return [name] if (name := _text(key, given)) else []
    try:
        names = [_text(key, str(name) if type(name) is int else name) for name in _items(given)]
    except UserError:
        raise
    except (ValueError, yaml.YAMLError) as error:
        raise UserError(f"""{key}: quote each entry of {given}, as in "('a', 'b')".""") from error
    if "" in names:
        raise UserError(f"{key} has an entry with no value. Fill it in, or remove it.")
    return names


def _items(given: Any) -> list[Any]:
    """A list, also from text that spells one in Python or in YAML."""
    if isinstance(given, str):
        text = given.strip()
        with contextlib.suppress(SyntaxError, ValueError):
            if isinstance(items := _as_typed(ast.parse(text, mode="eval").body, text), list):
                return items
        given = read_list(re.sub(r"^\((.*)\)$", r"[\1]", text) or "''")
    if not isinstance(given, list | tuple):
        raise ValueError(given)
    return list(given)


def _as_typed(node: ast.expr, source: str) -> Any:
    """Python's lists and strings, with any other constant left as it is spelt."""
    if isinstance(node, ast.List | ast.Tuple):
        return [_as_typed(item, source) for item in node.elts]
    value = ast.literal_eval(node)
    return Quoted(value) if isinstance(value, str) else Bare(ast.get_source_segment(source, node))


def _site_rule(rule: Any, defaults: Mapping[str, Any]) -> Any:
    """[SITE, KEY, VALUE, ...]. Whatever is amiss in it is left for its method to refuse."""
    if not (isinstance(rule, list | tuple) and rule):
        return untyped(rule)
    site, *pairs = rule
    if isinstance(site, Bare) and re.fullmatch(r"0|[1-9][0-9]*", site):
        site = int(site)
    converted = [_untyped_item(word) for word in pairs]
    for at in range(1, len(pairs), 2):
        with contextlib.suppress(UserError, KeyError):
            converted[at] = convert(str(pairs[at - 1]), pairs[at], defaults)
    return [site if type(site) is int else str(site), *converted]
