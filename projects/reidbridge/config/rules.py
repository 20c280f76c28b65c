"""The terms in which a key is described: the values that it takes, and when it has an effect."""

import math
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

# Dotted keys to values, with the trainer's class as the value of TRAINER. Conditions also find
# the facts of `conditions.with_facts` in it.
Values = Mapping[str, Any]


class Range(NamedTuple):
    expected: str
    holds: Callable[[Any], bool]


POSITIVE = Range("above 0", lambda v: 0 < v < math.inf)
SHARE = Range("from 0 to 1", lambda v: 0 <= v <= 1)


class Condition(NamedTuple):
    keys: tuple[str, ...]  # whole keys, or sections with their final dot
    needs: str | None  # None for a key that nothing reads
    holds: Callable[[Values], Any] = lambda _: False
    refused: bool = True  # or only logged, where one config sensibly serves runs on other data
    but: tuple[str, ...] = ()  # the exceptions among `keys`
    on_trainer: bool = False  # it asks for a kind of trainer, so no other kind reads the keys

    def covers(self, key: str) -> bool:
        return among(key, self.keys) and key not in self.but


def among(key: str, keys: Iterable[str]) -> bool:
    return any(key == own or (own[-1] == "." and key.startswith(own)) for own in keys)


def under(section: str, names: str) -> tuple[str, ...]:
    return tuple(f"{section}.{name}" for name in names.split())


def when(keys: tuple[str, ...], switch: str, *settings: Any) -> Condition:
    needs = f"{switch} {' or '.join(map(str, settings))}"
    return Condition(keys, needs, lambda v: v[switch] in settings)


def when_any(keys: tuple[str, ...], *switches: str) -> Condition:
    """One of the switches is on, above 0 or not empty."""
    needs = f"{' or '.join(switches)} to be set"
    return Condition(keys, needs, lambda v: any(map(v.get, switches)))


def registered(table: str, name: str) -> Any:
    """What has that name in a table of `reidbridge.registry`, or None."""
    from reidbridge import registry  # it loads torch, which reading a config does not need

    return registry.entries(getattr(registry, table)).get(name)


def derives_from(part: Any, base: str) -> bool:
    return any(ancestor.__name__ == base for ancestor in getattr(part, "__mro__", ()))


def has_teacher(values: Values) -> bool:
    heads = (registered("REID_HEADS_REGISTRY", name) for name in values["losses"])
    return any(getattr(head, "needs_teacher", None) for head in heads)


# What a loss head reads that takes logits, and one that takes their cross-entropy.
LOGIT_KEYS = under("MODEL.HEADS", "CLS_LAYER MARGIN SCALE")
CLASSIFIER_KEYS = (*LOGIT_KEYS, "MODEL.LOSSES.CE.EPSILON")
