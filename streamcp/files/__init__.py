"""Data files and frames, read into the same events that the service decodes from Kafka."""

from importlib.util import find_spec

from streamcp.errors import InputError

if find_spec("polars") is None:
    raise InputError(
        "reading data files needs the 'files' extra; install streamcp again with it, "
        'such as: pip install ".[files]"'
    )
