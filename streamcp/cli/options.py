"""Arguments that several commands share."""

import argparse
from pathlib import Path

from streamcp.config.monitor import MonitorSettings
from streamcp.config.settings import Settings
from streamcp.errors import InputError


def add_config(parser: argparse.ArgumentParser) -> None:
    """Add -c/--config."""
    parser.add_argument(
        "-c", "--config", type=Path, required=True, metavar="FILE", help="the YAML config"
    )


def add_monitor(parser: argparse.ArgumentParser) -> None:
    """Add --monitor."""
    parser.add_argument(
        "--monitor", metavar="NAME", help="which monitor, if the config has more than one"
    )


def pick_monitor(settings: Settings, name: str | None) -> tuple[str, MonitorSettings]:
    """The monitor of that name, or the only one."""
    names = ", ".join(settings.monitors)
    if name is None:
        if len(settings.monitors) > 1:
            raise InputError(f"the config has several monitors; choose with --monitor: {names}")
        [name] = settings.monitors
    if name not in settings.monitors:
        raise InputError(f"the config has no monitor {name!r}; it has: {names}")
    return name, settings.monitors[name]
