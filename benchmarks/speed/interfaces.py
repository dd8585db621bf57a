"""Start-up, latency and the other commands: figures that have no peer."""

import json
import statistics
import sys
import threading
import time
import timeit
from contextlib import closing
from functools import partial

import numpy as np
from kafka.protocol.producer import ProduceRequest
from kafka.record.default_records import DefaultRecordBatchBuilder

import streamcp
from benchmarks import processes
from benchmarks.speed.offline import write_file
from benchmarks.speed.results import figure
from benchmarks.speed.service import config
from benchmarks.streams import PARTITIONS, Stream
from streamcp.kafka_io import clients
from tests.support.service import STREAMCP, Service

_EVENT = b'{"score": %.9f, "label": 0, "country": "%b", "model": "card-fraud-7"}'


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
    configs = {"message.timestamp.type": "LogAppendTime"}
    topic = broker.create_topic(f"bench-latency-{time.time_ns()}", PARTITIONS, configs)
    scores = np.random.default_rng(0).random((PARTITIONS, 800))
    lines = [[_EVENT % (s, b"g%d" % (i % 16)) for i, s in enumerate(row)] for row in scores]
    lines[0][0] = _EVENT % (0.5, b"probe")
    sent, held, done = [], [], threading.Event()

    def send():
        # The same request again and again, since a producer at this rate would take a whole core.
        request, started = _produce_request(topic, lines), time.monotonic()
        with closing(clients.admin({"bootstrap_servers": broker.servers})) as admin:

            async def produce():
                await admin._manager.send(request, node_id=1)

            while not done.wait(
                max(0, started + len(sent) * scores.size / load - time.monotonic())
            ):
                sent.append(time.monotonic())
                admin._manager.run(produce)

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
                "load during the latency test", len(sent) * scores.size / seconds, "events/s"
            )
            delays = np.subtract(held, sent[: len(held)])
            yield figure("label to client, period 1 s, median", np.median(delays), "s")
            yield figure("label to client, period 1 s, p99", np.quantile(delays, 0.99), "s")
            yield from _client(client)


def _produce_request(topic, lines):
    """One batch for each partition, with one event in each message."""
    batches, data = [], ProduceRequest.TopicProduceData
    for index, values in enumerate(lines):
        builder = DefaultRecordBatchBuilder(2, 0, False, -1, -1, -1, 2**30)
        for offset, value in enumerate(values):
            builder.append(offset, 0, None, value, [])
        batches.append(data.PartitionProduceData(index=index, records=bytes(builder.build())))
    return ProduceRequest(
        transactional_id=None,
        acks=1,
        timeout_ms=30_000,
        topic_data=[data(name=topic, partition_data=batches)],
        max_version=9,
    )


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
