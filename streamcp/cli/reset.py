"""`streamcp reset`: clear one monitor or one group, through the log that its shards follow."""

import argparse
import sys
import time
from contextlib import closing

from streamcp.cli.options import add_config, add_monitor, pick_monitor
from streamcp.config.loader import load
from streamcp.errors import InputError
from streamcp.kafka_io import clients
from streamcp.kafka_io.committed import read_to_end
from streamcp.kafka_io.failures import explained
from streamcp.kafka_io.follower import describe_topic, latest_thresholds
from streamcp.terminal import printable
from streamcp.wire import samples


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_config(parser)
    add_monitor(parser)
    parser.add_argument("--group", metavar="NAME", help="only this group, as `status` names it")
    parser.add_argument("-y", "--yes", action="store_true", help="do not ask for confirmation")


def run(args: argparse.Namespace) -> int:
    settings = load(args.config)
    monitor, _ = pick_monitor(settings, args.monitor)
    options = settings.kafka.options()
    with closing(clients.admin(options)) as admin, closing(clients.consumer(options)) as consumer:
        _, shards = describe_topic(admin, settings.topic("samples"))
        _, partitions = describe_topic(admin, settings.topic("thresholds"))
        records = read_to_end(consumer, admin, partitions, isolation="read_committed")
        groups = [g for (_, g), found in latest_thresholds(records, monitor)[0].items() if found]
    if args.group is not None and args.group not in groups:
        raise InputError(
            f"monitor {monitor} has no group {args.group!r}; `streamcp status` lists them"
        )
    what = f"all {len(groups)} groups" if args.group is None else f"group {printable(args.group)}"
    what = f"{what} of monitor {monitor}"
    if not args.yes and not _confirmed(what):
        print("Nothing was changed.")
        return 1
    entry = samples.encode_entry(samples.Reset(monitor, args.group))
    [value] = samples.records([entry], time.time_ns())
    with closing(clients.producer(options)) as producer, explained("write the reset"):
        for sent in [producer.send(topic, value, partition=number) for topic, number in shards]:
            sent.get()
    print(f"Reset {what}. The service applies it now, or when it next runs.")
    return 0


def _confirmed(what: str) -> bool:
    print(
        f"This deletes the samples, thresholds and counters of {what} for good.\n"
        "Scorers will have no threshold until enough new labels arrive. Go on? [y/N] ",
        end="",
        file=sys.stderr,
        flush=True,
    )
    if not (answer := sys.stdin.readline()):
        raise InputError("there is no one to confirm the reset; pass --yes")
    return answer.strip().lower() in ("y", "yes")
