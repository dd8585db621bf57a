"""`streamcp generate`: alert rules and dashboards for the monitors in a config."""

import argparse
from pathlib import Path

from streamcp.cli.options import add_config
from streamcp.config.loader import load
from streamcp.errors import InputError
from streamcp.generate.bundle import generate


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add this command's arguments."""
    add_config(parser)
    parser.add_argument(
        "--out",
        type=Path,
        required=True,
        metavar="DIR",
        help="where to write; files from an earlier run are replaced, and others are left alone",
    )


def run(args: argparse.Namespace) -> int:
    """Write the files, and list them."""
    for name, text in generate(load(args.config, offline=True)).items():
        path = args.out / name
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text, encoding="utf-8", newline="\n")
        except OSError as error:
            raise InputError(f"cannot write {path}: {error.strerror}") from None
        print(path)
    return 0
