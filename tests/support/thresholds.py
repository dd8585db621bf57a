"""Threshold messages made up for a test, and a topic to put them on."""

import time
from contextlib import closing
from datetime import UTC, datetime

from streamcp.core.results import Threshold
from streamcp.kafka_io import clients
from streamcp.wire import thresholds


def message(group="all", threshold=0.5, monitor="spam", **changes):
    """A calibrated threshold, or with `threshold=None` one that lacks data."""
    values = {
        "status": "insufficient_data" if threshold is None else "calibrated",
        "conformal_threshold": threshold,
        "alarm_when": "above",
        "controls": "false_alarms",
        "alpha": 0.01,
        "confidence": None,
        "n": 12 if threshold is None else 500,
        "rank": None if threshold is None else 496,
        "needed": 99,
        "false_alarm_interval": None,
        "borrowed": False,
        "group_by": () if group == "all" else ("country",),
        "per_class": False,
        "version": 1,
        "computed_at": datetime.now(UTC),
    }
    return Threshold(monitor=monitor, group=group, threshold=threshold, **(values | changes))


def record(item):
    """The key and value for a Threshold; a (key, value) pair is left as it is."""
    if isinstance(item, Threshold):
        return thresholds.key_for(item.monitor, item.group), thresholds.encode(item)
    return item


def publish(servers, topic, *items):
    """Put thresholds, or raw (key, value) pairs, on a topic."""
    with closing(clients.producer({"bootstrap_servers": servers})) as producer:
        for sent in [producer.send(topic, value, key) for key, value in map(record, items)]:
            sent.get(30)


def eventually(condition, timeout=60):
    """The first true value of `condition()`."""
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        assert time.monotonic() < deadline, f"not so in {timeout} s"
        time.sleep(0.02)
    return result
