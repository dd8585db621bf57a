"""`streamcp schema`: the JSON Schema of the config, for editors."""

import argparse
import json

from streamcp.config.schema import config_schema


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """The command takes none."""


def run(args: argparse.Namespace) -> int:
    """Print the schema."""
    print(json.dumps(config_schema(), indent=2))
    return 0
