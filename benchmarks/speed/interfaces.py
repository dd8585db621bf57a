"""Start-up, the other commands and the Python API: figures that have no peer."""

import json
import statistics
import sys
import time
import timeit
from contextlib import closing
from functools import partial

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
