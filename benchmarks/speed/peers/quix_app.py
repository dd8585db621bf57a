"""Quix Streams, with each group's window in its state store. The topic is keyed by group.

The window is a ring with a key for each place: one list would be serialised whole at every event.
"""

import sys
import tempfile
import uuid
import warnings
from collections import defaultdict

from river.drift import ADWIN

with warnings.catch_warnings(action="ignore"):
    from quixstreams import Application

detectors = defaultdict(ADWIN)
read = 0


def take(event, state):
    global read
    read += 1
    if event["label"] == 0:
        count = state.get("count", 0)
        state.set(str(count % 10_000), event["score"])
        state.set("count", count + 1)
        detectors[event["country"]].update(event["score"])


with tempfile.TemporaryDirectory() as state_dir:
    app = Application(
        sys.argv[1],
        consumer_group=uuid.uuid4().hex,
        auto_offset_reset="earliest",
        state_dir=state_dir,
        loglevel="ERROR",
        consumer_extra_config={"fetch.queue.backoff.ms": 5},
    )
    app.dataframe(app.topic(sys.argv[2])).update(take, stateful=True)
    app.run(count=int(sys.argv[3]), collect=False)
print(read, len(detectors), 0)
