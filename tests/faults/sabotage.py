"""`streamcp` with its commit order broken: records commit some steps before their input offsets."""

import sys
from collections import defaultdict, deque

from streamcp.cli.main import main
from streamcp.kafka_io.transactions import Writer

if __name__ == "__main__":
    commit_in_order, recent = Writer.commit, defaultdict(lambda: deque(maxlen=10))

    def commit_late(writer, offsets, generation):
        for partition, offset in offsets.items():
            recent[partition].append(offset)
        late = {p: recent[p][0] for p in offsets if not p.topic.endswith(".samples")}
        commit_in_order(writer, offsets | late, generation)

    Writer.commit = commit_late
    sys.exit(main())
