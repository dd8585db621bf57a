"""`python -m streamcp.service.warm` compiles the loops into the cache, as an image's build does."""

from streamcp.core.kernel.loop import take_rows
from streamcp.kafka_io.splitting import find_batches, split


def compile_loops() -> None:
    find_batches()
    split()
    take_rows()


if __name__ == "__main__":
    compile_loops()
