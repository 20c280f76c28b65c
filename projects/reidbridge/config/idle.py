"""Refusing the keys that the user chose and that training would ignore."""

import logging
from collections.abc import Iterator, Sequence
from typing import Any

from fastreid.config import CfgNode

from reidbridge import registry
from reidbridge.config.choices import chosen, layers, leaves
from reidbridge.config.conditions import Condition, Values, is_stream, unmet
from reidbridge.errors import UserError, some

logger = logging.getLogger(__name__)

_RULES = "KRC.PER_SITE"
_NAMED_PARTS = {
    "MODEL.META_ARCHITECTURE": registry.META_ARCH_REGISTRY,
    "MODEL.HEADS.NAME": registry.REID_HEADS_REGISTRY,
    "MODEL.LOSSES.NAME": registry.REID_HEADS_REGISTRY,
    "CLUSTER.NAME": registry.CLUSTERER_REGISTRY,
    "KRC.EXEMPLARS.SELECTOR": registry.EXEMPLAR_SELECTOR_REGISTRY,
}
_MOST_FAULTS_SHOWN = 5


def refuse_idle_keys(
    cfg: CfgNode, trainer: type, resumed: CfgNode | None = None, earlier_sites: Sequence[str] = ()
) -> None:
    """Refuse each choice that has no effect under `trainer`, and had none where it was made.

    So a later file or the command line may switch off a part that an earlier file tunes. What the
    run being `resumed` was started with is let be. `earlier_sites` are those of KRC.FROM_RUN.
    """
    stored = dict(leaves(resumed or {}))
    faults: list[str] = []
    for key, stages in _choices(cfg, trainer):
        value = stages[-1][key]
        if value == stored.get(key):
            continue
        found = {key: _idleness(key, stages)}
        for rule in [] if _RULES in chosen(cfg) else _site_rules(stages[-1]):
            if key in _overrides(rule):
                logger.warning("At site %s, %s overrides %s: %s.", rule[0], _RULES, key, rule)
        if key == _RULES and is_stream(stages[-1]):
            faults += _rules_for_no_site(stages, earlier_sites)
            for rule in _site_rules(stages[-1]):
                found |= {inner: _idleness(inner, stages) for inner in _overrides(rule)}
        for name, condition in found.items():
            if condition is None:
                continue
            shown = name if name == key else f"{name} in {key}"
            fault = f"{shown} has no effect: " + (
                f"it needs {condition.needs}."
                if condition.needs
                else "reidbridge does not support it."
            )
            if not condition.refused:
                logger.warning(fault)
            elif _own_part_may_read(name, stages[-1]):
                logger.warning("Unless a part of your own reads it, %s", fault)
            else:
                faults.append(fault)
    if faults:
        advice = "Switch on what is needed, or leave the setting out."
        raise UserError("\n".join([*faults[:_MOST_FAULTS_SHOWN], advice]))


def _choices(cfg: CfgNode, trainer: type) -> Iterator[tuple[str, list[Values]]]:
    """Each key that asks for something, with the config at every stage from that choice on."""
    history = layers(cfg)
    trainers = registry.entries(registry.TRAINER_REGISTRY) | {cfg.TRAINER: trainer}
    stages: list[Values] = [
        values | {"TRAINER": trainers.get(values["TRAINER"])}
        for values in (*(layer.values for layer in history), dict(leaves(cfg)))
    ]
    if cfg.KRC.FROM_RUN:  # whoever set it, starting afresh is never what was meant
        yield "KRC.FROM_RUN", stages[-2:]
    for key in sorted(chosen(cfg) - {"KRC.FROM_RUN"}):
        setters = [at for at, layer in enumerate(history) if key in layer.keys]
        anyway = [history[at].values[key] for at in setters if not history[at].by_user][-1:]
        value = stages[-1].get(key)
        if value is not False and value not in (None, "", [], (), *anyway):
            yield key, stages[setters[-1] :]


def _idleness(key: str, stages: Sequence[Values]) -> Condition | None:
    """The condition that fails in the end, unless `key` has an effect at some stage and site."""
    failing = [unmet(key, values) for stage in reversed(stages) for values in _at_each_site(stage)]
    if not all(failing):
        return None
    grave = [[condition for condition in found if condition.refused] for found in failing]
    return grave[0][0] if all(grave) else failing[grave.index([])][0]


def _site_rules(values: Values) -> list[Any]:
    rules = values[_RULES] if is_stream(values) else []
    return [rule for rule in rules if isinstance(rule, list | tuple) and len(rule) % 2]


def _overrides(rule: Sequence[Any]) -> dict[str, Any]:
    return dict(zip(map(str, rule[1::2]), rule[2::2], strict=True))


def _at_each_site(values: Values) -> list[Values]:
    return [values, *({**values, **_overrides(rule)} for rule in _site_rules(values))]


def _rules_for_no_site(stages: Sequence[Values], earlier_sites: Sequence[str]) -> Iterator[str]:
    streams = [[*earlier_sites, *v["DATASETS.NAMES"], *v["DATASETS.TARGETS"]] for v in stages]
    for site, *_ in _site_rules(stages[-1]):
        if not any(site in (*names, *range(1, len(names) + 1)) for names in streams):
            yield (
                f"{_RULES} names {site!r}, which is no site. Give a position from 1 to "
                f"{len(streams[-1])}, or one of {some([*map(repr, streams[-1])])}."
            )


def _own_part_may_read(key: str, values: Values) -> bool:
    """A user's class gets the whole config. Only a stream continues a run, though."""
    if key == "KRC.FROM_RUN":
        return False
    parts = [] if key.startswith("KRC.") and not is_stream(values) else [values["TRAINER"]]
    named = dict(_NAMED_PARTS)
    if key.startswith("MODEL.BACKBONE.") and "PRETRAIN" not in key:
        named["MODEL.BACKBONE.NAME"] = registry.BACKBONE_REGISTRY
    for site in _at_each_site(values):
        for naming, table in named.items():
            names = site[naming] if isinstance(site[naming], list | tuple) else [site[naming]]
            parts += map(registry.entries(table).get, map(str, names))
    # A name that is not registered is refused later, with the nearest one that is.
    packages = {getattr(part, "__module__", "").partition(".")[0] for part in parts}
    return not packages <= {"reidbridge", "fastreid"}
