"""The `streamcp` command."""

import argparse
import atexit
import gc
import importlib
import os
import sys

from streamcp import __version__
from streamcp.errors import InputError, StreamcpError

COMMANDS = {
    "demo": "watch a threshold follow a shift, on an embedded broker",
    "calibrate": "compute one threshold from a file",
    "init": "write a config for a file",
    "backtest": "replay a file through the engine",
    "check": "find every problem in a config",
    "send": "put a file's rows on the input topic",
    "run": "run the service",
    "status": "show the current thresholds",
    "reset": "clear the state of a monitor or a group",
    "generate": "write Prometheus rules, and Grafana alerts and dashboards",
    "schema": "print the JSON Schema of the config",
}


def main(argv: list[str] | None = None) -> int:
    """Run one command. The exit status is 2 for bad input and 1 for any other failure."""
    # Nothing here multiplies matrices, and OpenBLAS's threads would spin while the command starts.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Imports make objects by the thousand, and almost no garbage.
    gc.set_threshold(50_000)
    # Python's last collections would walk all of numba's objects, for half a second.
    atexit.register(gc.freeze)
    words = sys.argv[1:] if argv is None else argv
    parser = argparse.ArgumentParser(
        prog="streamcp", description="Keep a detector's false-alarm rate where you asked for it."
    )
    parser.add_argument("--version", action="version", version=f"streamcp {__version__}")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    try:
        for name, summary in COMMANDS.items():
            command = commands.add_parser(name, help=summary, description=summary)
            # Only the chosen command is imported, so that --help is instant.
            if words[:1] == [name]:
                module = importlib.import_module(f"streamcp.cli.{name}")
                module.add_arguments(command)
        args = parser.parse_args(words)
        status = int(module.run(args))
        sys.stdout.flush()
        return status
    except StreamcpError as error:
        print(f"streamcp: {error}", file=sys.stderr)
        return 2 if isinstance(error, InputError) else 1
    except BrokenPipeError:
        # The reader, such as `head`, has had enough. Python would fail again as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except KeyboardInterrupt:
        return 130
