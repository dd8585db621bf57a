import pytest

from streamcp.config.monitor import MonitorSettings
from streamcp.files.reader import read_table


@pytest.fixture(scope="session")
def monitor_with():
    """Builds a monitor from its `input` settings."""

    def build(target=None, **settings):
        return MonitorSettings(input={"topic": "t", **settings}, target=target or {"alpha": 0.1})

    return build


@pytest.fixture(scope="session")
def saved(tmp_path_factory):
    """Saves text or bytes as a file whose name says nothing about its format."""
    path = tmp_path_factory.mktemp("files") / "data [1] *"

    def save(content):
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return save


@pytest.fixture(scope="session")
def read(saved, monitor_with):
    """Reads text or bytes as a table."""
    return lambda content, **settings: read_table(saved(content), monitor_with(**settings))
