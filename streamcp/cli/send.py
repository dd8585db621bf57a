"""`streamcp send`: a file's rows onto the input topic."""

import argparse
import time

from streamcp.cli import data_options, options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the command's arguments."""
    options.add_config(parser)
    data_options.add_data(parser)
    options.add_monitor(parser)


def run(args: argparse.Namespace) -> int:
    """Check the whole file, then send it and wait for the broker to confirm."""
    from streamcp.config.loader import load
    from streamcp.files import messages
    from streamcp.files.reader import read_table
    from streamcp.kafka_io.sending import deliver, prepare_topic

    settings = load(args.config)
    _, monitor = options.pick_monitor(settings, args.monitor)
    table = read_table(args.data, monitor)
    data_options.show_notes(table.notes)
    messages.refuse_unacceptable(table, monitor, time.time_ns())
    encoded = messages.encode_events(table, monitor)
    messages.refuse_oversized(table, encoded, monitor.limits.message_bytes)

    name = monitor.input.topic
    topic = prepare_topic(settings, name)
    if topic.created:
        print(f"Created topic {name} with {_counted(topic.partitions, 'partition')}.")
    messages.refuse_oversized(table, encoded, topic.largest_message)
    size = min(messages.MESSAGE_BYTES, monitor.limits.message_bytes, topic.largest_message)
    sent = deliver(settings, name, messages.pack(table, encoded, topic.partitions, size))
    groups = _counted(len(table.events.groups), "group")
    print(f"Sent {_counted(sent, 'event')} in {groups} to {name}; the broker confirmed them all.")
    return 0


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
