"""The fastest hand-written consumer: confluent-kafka, orjson, a deque and an ADWIN per group.

It keeps nothing across a restart, reads no timestamp, and publishes nothing.
"""

import sys
import time
import uuid
from collections import defaultdict, deque

import numpy as np
import orjson
from confluent_kafka import Consumer
from river.drift import ADWIN


def main(servers, topic, messages, nested):
    consumer = Consumer(
        {
            "bootstrap.servers": servers,
            "group.id": uuid.uuid4().hex,
            "auto.offset.reset": "earliest",
            # By default a full queue stops fetching for a whole second.
            "fetch.queue.backoff.ms": 5,
            "queued.min.messages": 200_000,
        }
    )
    consumer.subscribe([topic])
    groups = defaultdict(lambda: (deque(maxlen=10_000), ADWIN()))
    loads, read, rejected, drifts, due = orjson.loads, 0, 0, 0, time.monotonic() + 60
    while read < messages:
        batch = consumer.consume(min(1000, messages - read), 1.0)
        read += len(batch)
        for message in batch:
            try:
                event = loads(message.value())
                if nested:
                    score, label = event["model"]["score"], event["review"]["label"]
                    group = event["request"]["geo"]["country"]
                else:
                    score, label, group = event["score"], event["label"], event["country"]
            except (ValueError, KeyError):
                rejected += 1
                continue
            if label == 0:
                window, detector = groups[group]
                window.append(score)
                detector.update(score)
                drifts += detector.drift_detected
        if time.monotonic() > due or read == messages:
            thresholds = {group: np.quantile(window, 0.99) for group, (window, _) in groups.items()}
            due += 60
    print(read - rejected, len(thresholds), drifts)
    consumer.close()


main(sys.argv[1], sys.argv[2], int(sys.argv[3]), sys.argv[4] == "True")
