"""YAML read as it was typed: scalars stay text, and no setting is dropped for another."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import yaml

from reidbridge.errors import UserError

# Resolves no scalar to a type. libyaml's also takes tabs between words, as the standard does.
_LOADER = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
_TAGS = {f"tag:yaml.org,2002:{name}" for name in ("str", "int", "float", "bool", "seq", "map")}
_MERGE = "<<"


class Bare(str):
    """A scalar without quotes."""


class Quoted(str):
    """A scalar in quotes."""


class Setting(NamedTuple):
    value: Any  # text, or lists of it
    line: int


def read_settings(content: bytes) -> dict[str, Setting]:
    """By dotted key. Repeated sections and documents are merged, unless they disagree."""
    try:
        found = [
            pair for root in yaml.compose_all(content, _LOADER) for pair in _settings_of_root(root)
        ]
    except yaml.reader.ReaderError as error:
        raise UserError("This is not UTF-8 text. Save it again as UTF-8.") from error
    except yaml.MarkedYAMLError as error:
        at = error.problem_mark.line
        near = b"".join(content.splitlines()[max(0, at - 1) : at + 1])
        odd = b"\t" in near or "\N{NO-BREAK SPACE}".encode() in near
        cause = "use plain spaces, not tabs or no-break spaces" if odd else error.problem
        raise UserError(f"Line {at + 1} is not valid YAML: {cause}.") from error
    return _without_conflicts(found)


def read_list(text: str) -> Any:
    """What `text`, such as ``[a, [010, 'b c']]``, holds."""
    return _value(yaml.compose(text, _LOADER))


def _settings_of_root(root: yaml.Node) -> Iterator[tuple[str, Setting]]:
    if isinstance(root, yaml.MappingNode):
        yield from _settings(root, "").items()
    elif root.value:
        raise UserError("A config must hold KEY: VALUE lines, as configs/Base.yml does.")


def _settings(section: yaml.Node, prefix: str) -> dict[str, Setting]:
    own: list[tuple[str, Setting]] = []
    merged: dict[str, Setting] = {}
    for name, node in section.value:
        key, nodes = _value(name), node.value if isinstance(node, yaml.SequenceNode) else [node]
        if key == _MERGE and all(isinstance(other, yaml.MappingNode) for other in nodes):
            for other in nodes:
                merged = _settings(other, prefix) | merged
        elif isinstance(node, yaml.MappingNode):
            own += _settings(node, f"{prefix}{key}.").items()
        else:
            own.append((f"{prefix}{key}", Setting(_value(node), name.start_mark.line + 1)))
    return merged | _without_conflicts(own)


def _without_conflicts(settings: list[tuple[str, Setting]]) -> dict[str, Setting]:
    found: dict[str, Setting] = {}
    for key, setting in settings:
        if (first := found.setdefault(key, setting)).value != setting.value:
            raise UserError(
                f"{key} is set twice, on lines {first.line} and {setting.line}. Keep one."
            )
    return found


def _value(node: yaml.Node) -> Any:
    if node.tag not in _TAGS:
        raise yaml.MarkedYAMLError(problem=f"unknown tag {node.tag}", problem_mark=node.start_mark)
    if isinstance(node, yaml.SequenceNode):
        return [_value(item) for item in node.value]
    if isinstance(node, yaml.MappingNode):
        return {str(_value(key)): _value(item) for key, item in node.value}
    return (Quoted if node.style else Bare)(node.value)
