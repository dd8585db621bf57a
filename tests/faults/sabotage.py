"""`streamcp` with its commit order broken: the records commit first, and the offsets later."""

import sys
import time

from streamcp.cli.main import main
from streamcp.kafka_io.transactions import Writer

if __name__ == "__main__":
    commit_with_offsets = Writer.commit

    def commit_apart(writer, offsets, generation):
        writer._producer.commit_transaction()
        # Only so that a few kills are enough to land in between.
        time.sleep(0.5)
        writer.begin()
        commit_with_offsets(writer, offsets, generation)

    Writer.commit = commit_apart
    sys.exit(main())
