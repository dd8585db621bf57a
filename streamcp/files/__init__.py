"""Data files and frames, read into the same events that the service decodes from Kafka."""

from importlib.util import find_spec

from streamcp.errors import StreamcpError

if find_spec("polars") is None:
    raise StreamcpError(
        "reading data files needs the 'files' extra; install streamcp again with it, "
        'such as: pip install ".[files]"'
    )
