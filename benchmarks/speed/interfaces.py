"""Start-up, latency and the other commands: figures that have no peer."""

import json
import statistics
import sys
import threading
import time
import timeit
from contextlib import closing
from functools import partial

import confluent_kafka
import numpy as np

import streamcp
from benchmarks import processes
from benchmarks.speed.offline import write_file
from benchmarks.speed.results import figure
from benchmarks.speed.service import config
from benchmarks.streams import PARTITIONS, Stream
from tests.support.service import STREAMCP, Service


def commands(broker, folder, runs):
    small, settings = write_file(folder, Stream(1000))
    for case, command in {
        "--help": [*STREAMCP, "--help"],
        "check": [*STREAMCP, "check", "-c", settings],
        "calibrate, 1,000 rows": [*STREAMCP, "calibrate", small, "--alpha", 0.01],
        "backtest, 1,000 rows": [*STREAMCP, "backtest", "-c", settings, small],
        "import streamcp": [sys.executable, "-c", "import streamcp"],
    }.items():
        yield figure(case, _seconds(command, runs), "s")
    for stream in (Stream(1000), Stream(2_000_000, groups=10_000)):
        data, _ = write_file(folder, stream)
        topic = broker.create_topic(f"bench-send-{time.time_ns()}", PARTITIONS)
        with closing(Service(config(broker, topic, stream))) as service:
            path = service.config_path
            sending = _seconds([*STREAMCP, "send", "-c", path, data], runs)
            yield figure(f"send, {stream.events:,} rows", sending, "s")
            service.start()
            service.wait_until(lambda: processes.counted(service) == runs * stream.events, 300)
            service.wait_until(lambda: len(_listed(service)) == stream.groups, 90)
            yield figure(
                f"status, {stream.groups:,} groups",
                _seconds([*STREAMCP, "status", "-c", path], runs),
                "s",
            )


def start_up(broker, folder, runs):
    stream = Stream(1000)
    topic = stream.fill(broker)
    # Nothing can be made below a file, so this is a cache that is empty and cannot be written.
    (folder / "file").touch()
    for case, env in {
        "service": {},
        "service, no cache and none writable": {"STREAMCP_CACHE_DIR": str(folder / "file" / "x")},
    }.items():
        seconds = []
        for _ in range(runs):
            started = time.perf_counter()
            with Service(config(broker, topic, stream), env=env) as service:
                service.wait_ready()
                ready = time.perf_counter() - started
                service.wait_until(lambda: processes.counted(service) == stream.events)
                seconds.append((ready, time.perf_counter() - started))
        for what, median in zip(("ready", "first events"), np.median(seconds, 0), strict=True):
            yield figure(f"{case}: {what}", median, "s")


def latency(broker, load, seconds=30):
    """From sending a label to a client holding a threshold that counts it, under `load` events/s.

    Probes are a group of their own in the loaded monitor, so `n` says which have been counted.
    """
    topic = broker.create_topic(f"bench-latency-{time.time_ns()}", PARTITIONS)
    producer = confluent_kafka.Producer({"bootstrap.servers": broker.servers})
    lines = [
        b'{"score": %.9f, "label": 0, "country": "g%d"}' % (s, i % 16)
        for i, s in enumerate(np.random.default_rng(0).random(9600))
    ]
    sent, held, done = [], [], threading.Event()

    def send():
        started, count = time.monotonic(), 0
        while not done.wait(max(0, started + count / load - time.monotonic())):
            producer.produce(topic, b'{"score": 0.5, "label": 0, "country": "probe"}', partition=0)
            sent.append(time.monotonic())
            for i, line in enumerate(lines):
                producer.produce(topic, line, partition=i % PARTITIONS)
            producer.poll(0)
            count += len(lines)

    with Service(config(broker, topic, Stream(0), recalibrate={"every": "1s"})) as service:
        service.wait_ready()
        with streamcp.Client.from_config(service.config_path, "bench", fallback=1.0) as client:
            threading.Thread(target=send, daemon=True).start()
            end = time.monotonic() + seconds
            while time.monotonic() < end:
                time.sleep(0.002)
                if probe := client.thresholds().get("probe"):
                    held += [time.monotonic()] * (probe.n - len(held))
            done.set()
            yield figure(
                "load during the latency test", len(sent) * len(lines) / seconds, "events/s"
            )
            delays = np.subtract(held, sent[: len(held)])
            yield figure("label to client, period 1 s, median", np.median(delays), "s")
            yield figure("label to client, period 1 s, p99", np.quantile(delays, 0.99), "s")
            yield from _client(client)
    producer.flush(10)


def _client(client):
    scores = np.random.default_rng(0).random(10**6)
    groups = np.array([f"g{i}" for i in range(16)])[np.arange(10**6) % 16]
    decision = client.decide(0.5, "g1")
    for case, statement, calls, each in (
        ("client.is_alarm", "client.is_alarm(0.5, 'g1')", 10**6, 1),
        ("client.report", "client.report(decision)", 20_000, 1),
        ("client.alarms, one group", "client.alarms(scores, 'g1')", 10, len(scores)),
        ("client.alarms, mixed groups", "client.alarms(scores, groups=groups)", 1, len(scores)),
    ):
        names = {"client": client, "scores": scores, "groups": groups, "decision": decision}
        seconds = statistics.median(timeit.repeat(statement, number=calls, repeat=3, globals=names))
        yield figure(case, seconds / calls / each * 1e9, "ns a score")


def python_api():
    for rows in (1000, 10**7):
        frame = Stream(rows).frame.drop("valid")
        scores, labels = frame["score"].to_numpy(), frame["label"].to_numpy()
        for case, call in {
            "calibrate": partial(streamcp.calibrate, scores, 0.01),
            "Monitor.update": lambda: streamcp.Monitor(alpha=0.01, every_events=1000).update(
                scores, labels
            ),
            "backtest": partial(streamcp.backtest, frame, alpha=0.01, every_events=1000),
        }.items():
            seconds = statistics.median(timeit.repeat(call, number=1, repeat=3))
            yield figure(f"streamcp.{case}, {rows:,} rows", seconds * 1000, "ms")


def _seconds(command, runs):
    return processes.median([processes.run(*command)[0] for _ in range(runs)]).seconds


def _listed(service):
    return json.loads(service.get("/v1/thresholds")[1])["thresholds"]
