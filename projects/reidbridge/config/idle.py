"""Refusing the keys that the user chose and that training would ignore."""

import logging
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from fastreid.config import CfgNode

from reidbridge.config.choices import chosen, layers, leaves
from reidbridge.config.conditions import unmet, with_facts
from reidbridge.config.methods import methods
from reidbridge.config.rules import Condition, Values, registered
from reidbridge.errors import UserError, some

logger = logging.getLogger(__name__)

_PARTS = {
    "MODEL.META_ARCHITECTURE": "META_ARCH_REGISTRY",
    "MODEL.HEADS.NAME": "REID_HEADS_REGISTRY",
    "CLUSTER.NAME": "CLUSTERER_REGISTRY",
}
_MOST_FAULTS_SHOWN = 5


class _SiteRule(NamedTuple):
    key: str  # that holds it
    words: Sequence[Any]  # [SITE, KEY, VALUE, ...]

    @property
    def site(self) -> int | str:
        return self.words[0]

    @property
    def overrides(self) -> dict[str, Any]:
        return dict(zip(map(str, self.words[1::2]), self.words[2::2], strict=True))


def refuse_idle_keys(
    cfg: CfgNode, trainer: type, resumed: CfgNode | None = None, earlier_sites: Sequence[str] = ()
) -> None:
    """Refuse each choice that has no effect under `trainer`, and had none where it was made.

    So a later file or the command line may switch off a part that an earlier file tunes. What the
    run being `resumed` was started with is let be. `earlier_sites` are those of a run that this
    one continues.
    """
    stored = dict(leaves(resumed or {}))
    faults: list[str] = []
    for key, stages in _choices(cfg, trainer):
        if stages[-1][key] == stored.get(key):
            continue
        shown = {key: key}
        for rule in _site_rules(stages[-1]):
            if rule.key == key:
                faults += _no_such_site(rule, stages, earlier_sites)
                shown |= {inner: f"{inner} in {key}" for inner in rule.overrides}
            elif key in rule.overrides and rule.key not in chosen(cfg):
                logger.warning(
                    "At site %s, %s overrides %s: %s.", rule.site, rule.key, key, rule.words
                )
        for name, label in shown.items():
            faults += _no_effect(name, label, stages)
    if faults:
        advice = "Switch on what is needed, or leave the setting out."
        raise UserError("\n".join([*faults[:_MOST_FAULTS_SHOWN], advice]))


def _choices(cfg: CfgNode, trainer: type) -> Iterator[tuple[str, list[Values]]]:
    """Each key that asks for something, with the config at every stage from that choice on."""
    history = layers(cfg)
    stages: list[Values] = []
    for values in (*(layer.values for layer in history), dict(leaves(cfg))):
        name = values["TRAINER"]
        named = trainer if name == cfg.TRAINER else registered("TRAINER_REGISTRY", name)
        stages.append(values | {"TRAINER": named})
    yield from ((key, stages[-2:]) for key in _never_ignored() if stages[-1][key])
    for key in sorted(chosen(cfg).difference(_never_ignored())):
        setters = [at for at, layer in enumerate(history) if key in layer.keys]
        shipped_value = [history[at].values[key] for at in setters if not history[at].by_user][-1:]
        value = stages[-1].get(key)
        if value is not False and value not in (None, "", [], (), *shipped_value):
            yield key, stages[setters[-1] :]


def _never_ignored() -> list[str]:
    return [key for method in methods() for key in method.never_ignored]


def _no_effect(key: str, label: str, stages: Sequence[Values]) -> Iterator[str]:
    """The fault, unless `key` has an effect at some stage and site, or a warning will do."""
    failing = [unmet(key, values) for stage in reversed(stages) for values in _at_each_site(stage)]
    if not all(failing):
        return
    refusing = [[condition for condition in found if condition.refused] for found in failing]
    condition = refusing[0][0] if all(refusing) else failing[refusing.index([])][0]
    reason = f"it needs {condition.needs}" if condition.needs else "reidbridge does not support it"
    fault = f"{label} has no effect: {reason}."
    if not condition.refused:
        logger.warning(fault)
    elif key not in _never_ignored() and _own_part_may_read(key, condition, stages[-1]):
        logger.warning("Unless a part of your own reads it, %s", fault)
    else:
        yield fault


def _site_rules(values: Values) -> list[_SiteRule]:
    """The well-formed ones that are in force."""
    keys = [key for method in methods() for key in method.site_rules if not unmet(key, values)]
    return [
        _SiteRule(key, words)
        for key in keys
        for words in values[key]
        if isinstance(words, list | tuple) and len(words) % 2
    ]


def _at_each_site(values: Values) -> list[Values]:
    """A value of the wrong type is left for the method to refuse."""
    sites = [values]
    for rule in _site_rules(values):
        typed = {k: v for k, v in rule.overrides.items() if isinstance(v, type(values.get(k)))}
        sites.append({**values, **typed})
    return sites


def _no_such_site(
    rule: _SiteRule, stages: Sequence[Values], earlier_sites: Sequence[str]
) -> Iterator[str]:
    sites = [[*earlier_sites, *v["DATASETS.NAMES"], *v["DATASETS.TARGETS"]] for v in stages]
    if not any(rule.site in (*names, *range(1, len(names) + 1)) for names in sites):
        yield (
            f"{rule.key} names {rule.site!r}, which is no site. Give a position from 1 to "
            f"{len(sites[-1])}, or one of {some([*map(repr, sites[-1])])}."
        )


def _own_part_may_read(key: str, condition: Condition, values: Values) -> bool:
    """A user's class gets the whole config."""
    tables = dict(_PARTS)
    for method in methods():
        tables |= method.parts
    of_timm = values["MODEL.BACKBONE.NAME"].startswith("timm/")
    if key.startswith("MODEL.BACKBONE.") and "PRETRAIN" not in key and not of_timm:
        tables["MODEL.BACKBONE.NAME"] = "BACKBONE_REGISTRY"
    parts = [] if condition.on_trainer else [values["TRAINER"]]
    parts += (registered("REID_HEADS_REGISTRY", name) for name in with_facts(values)["losses"])
    for site in _at_each_site(values):
        parts += (registered(table, site[naming]) for naming, table in tables.items())
    # A name that is not registered is refused later, with the nearest one that is.
    packages = {getattr(part, "__module__", "").partition(".")[0] for part in parts}
    return not packages <= {"reidbridge", "fastreid"}
