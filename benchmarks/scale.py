"""`python -m benchmarks.scale`: restores, memory, a soak, growth and idling, on Linux."""

import argparse
import statistics
import time
from contextlib import closing

import numpy as np

from benchmarks import processes
from benchmarks.speed.results import figure
from benchmarks.speed.service import config, drain
from benchmarks.streams import PARTITIONS, Stream
from streamcp import Client
from streamcp.kafka_io import clients
from streamcp.service.warm import compile_loops
from tests.support.broker import Broker
from tests.support.service import Service


def restore(broker):
    """1,000 groups with full windows of 10,000."""
    stream = Stream(11_000_000, groups=1000)
    topic, peaks = stream.fill(broker), []
    for _ in range(4):
        with closing(Service(config(broker, topic, stream))) as service:
            peaks.append(drain(service, stream.valid).peak_mb)
    with closing(Service(config(broker, topic, stream))) as service:
        peaks.append(drain(service, stream.valid).peak_mb)
        yield figure("1,000 full windows, peak while filling", statistics.median(peaks), "MB")
        yield figure("1,000 full windows, highest of those peaks", max(peaks), "MB")
        assert processes.total(service.get("/metrics")[1], "window_samples") == 10**7
        costs = []
        for _ in range(3):
            service.terminate()
            costs.append(drain(service, stream.valid))
        cost = processes.median(costs)
        yield figure("1,000 full windows, from start to restored", cost.seconds, "s")
        yield figure("1,000 full windows, peak while restoring", cost.peak_mb, "MB")
        scrapes = []
        for i in range(5):
            # An event between scrapes, so that none is answered from the last one's text.
            _send(service.config_path, i)
            time.sleep(3)
            started = time.perf_counter()
            service.get("/metrics")
            scrapes.append(time.perf_counter() - started)
        yield figure("1,000 groups, a scrape", statistics.median(scrapes) * 1000, "ms")
        before = processes.usage(service.process.pid)[0]
        time.sleep(120)
        idle = (processes.usage(service.process.pid)[0] - before) / 120
        yield figure("1,000 groups, idle for two minutes", 100 * idle, "% of a core")


def soak(broker):
    """200 million events in 100 groups, sent a million at a time."""
    topic = broker.create_topic(
        "soak", PARTITIONS, {"retention.bytes": str(2**26), "segment.bytes": str(2**25)}
    )
    settings = config(broker, topic, Stream(0))
    random, sent = np.random.default_rng(0), 0
    with (
        Service(settings) as service,
        closing(clients.producer(settings["kafka"], batch_size=1)) as producer,
    ):
        while sent < 200_000_000:
            for i in range(100):
                rows = zip(
                    random.random(10_000).tolist(),
                    random.integers(0, 100, 10_000).tolist(),
                    strict=True,
                )
                events = b",".join(
                    [b'{"score":%.9f,"label":0,"country":"g%d"}' % row for row in rows]
                )
                producer.send(topic, b"[%b]" % events, partition=i % PARTITIONS)
            sent += 1_000_000
            service.wait_until(lambda: processes.counted(service) == sent, 300)
            if sent % 25_000_000 == 0:
                at = f"soak, after {sent // 10**6} million events"
                yield figure(f"{at}, memory", processes.usage(service.process.pid)[1], "MB")
                time.sleep(10)
                for role in ("state", "samples"):
                    logs = broker.data.glob(f"{settings['name']}.{role}-*/*.log")
                    yield figure(
                        f"{at}, {role} topic", sum(log.stat().st_size for log in logs) / 1e6, "MB"
                    )


def growth(broker):
    """Ten times the events, the groups or the window."""
    for case, stream, window in (
        ("1 million events, 100 groups, window 1,000", Stream(10**6, groups=100), 1000),
        ("10 million events, 100 groups, window 1,000", Stream(10**7, groups=100), 1000),
        ("10 million events, 1,000 groups, window 1,000", Stream(10**7, groups=1000), 1000),
        ("10 million events, 100 groups, window 10,000", Stream(10**7, groups=100), 10_000),
    ):
        settings = config(broker, stream.fill(broker), stream, window={"size": window})
        with closing(Service(settings)) as service:
            cost = drain(service, stream.valid)
        yield figure(f"{case}, time", cost.seconds, "s")
        yield figure(f"{case}, peak", cost.peak_mb, "MB")


def _send(config_path, i):
    with Client.from_config(config_path, "bench", fallback=1.0) as client:
        client.report(client.decide(0.5, f"g{i:04d}"), label=0)


def main():
    cases = {case.__name__: case for case in (restore, soak, growth)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=cases)
    chosen = parser.parse_args().only
    compile_loops()
    figures = []
    for name in [chosen] if chosen else cases:
        with Broker() as broker:
            figures += cases[name](broker)
    processes.save("bench-scale.json", figures)


main()
