"""How soon a label reaches the client's threshold under load, and how fast the client decides."""

import statistics
import threading
import time
import timeit
from contextlib import closing

import numpy as np
from kafka.protocol.producer import ProduceRequest
from kafka.record.default_records import DefaultRecordBatchBuilder

import streamcp
from benchmarks import processes
from benchmarks.speed.results import figure
from benchmarks.speed.service import config
from benchmarks.streams import PARTITIONS, Stream
from streamcp.kafka_io import clients
from tests.support.service import Service

_EVENT = b'{"score": %.9f, "label": 0, "country": "%b", "model": "card-fraud-7"}'
_EARLY_SECONDS = 3


def measure(broker, load, runs):
    """A new broker spends its first seconds of load compiling, on the cores that we share."""
    for name in ("new broker", *["warm broker"] * runs):
        yield from _under_load(broker, load, name)


def _under_load(broker, load, name, seconds=30):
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
            started, before, early = time.monotonic(), processes.usage(broker.pid)[0], None
            while (passed := time.monotonic() - started) < seconds:
                if early is None and passed > _EARLY_SECONDS:
                    early = (processes.usage(broker.pid)[0] - before) / passed
                time.sleep(0.002)
                if probe := client.thresholds().get("probe"):
                    held += [time.monotonic()] * (probe.n - len(held))
            done.set()
            yield figure(f"{name}: load", len(sent) * scores.size / seconds, "events/s")
            yield figure(f"{name}: its CPU in the first {_EARLY_SECONDS} s", early, "cores")
            delays = np.subtract(held, sent[: len(held)])
            yield figure(f"{name}: label to client, median", np.median(delays), "s")
            yield figure(f"{name}: label to client, p99", np.quantile(delays, 0.99), "s")
            if name == "new broker":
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
