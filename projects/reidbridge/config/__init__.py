"""Config keys, and reading them from files and the command line."""

from fastreid.config import CfgNode

from reidbridge.config.choices import chosen
from reidbridge.config.defaults import add_reidbridge_config, get_cfg
from reidbridge.config.idle import refuse_idle_keys
from reidbridge.config.loading import (
    differences,
    load_config,
    parse_config,
    with_choices,
    with_overrides,
)

__all__ = [
    "CfgNode",
    "add_reidbridge_config",
    "chosen",
    "differences",
    "get_cfg",
    "load_config",
    "parse_config",
    "refuse_idle_keys",
    "with_choices",
    "with_overrides",
]
