"""Fixtures that every area's tests may use."""

import os
import uuid
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from tests.support.broker import HOW_TO_GET, Broker, RunningBroker, missing_tools
from tests.support.prerequisites import unavailable

settings.register_profile(
    "repeatable",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("repeatable")


@pytest.fixture(scope="session")
def kafka_installed():
    """For tests that start a broker of their own, to kill or to secure."""
    if missing_tools():
        unavailable(HOW_TO_GET)


@pytest.fixture(scope="session")
def broker(request):
    """Real Apache Kafka, started once per run, or the one that STREAMCP_TEST_BROKER names."""
    if servers := os.environ.get("STREAMCP_TEST_BROKER"):
        yield RunningBroker(servers)
        return
    request.getfixturevalue("kafka_installed")
    with Broker() as started:
        yield started


@pytest.fixture
def unique_name():
    """A deployment name or topic prefix that no other test on the broker has."""
    return f"test-{uuid.uuid4().hex[:12]}"


@pytest.fixture(scope="session")
def shared_data():
    """The folder beside the checkout that holds `data/` and `cases/`."""
    folder = Path(os.environ.get("STREAMCP_SHARED") or Path(__file__).parents[2] / "shared")
    if not (folder / "data").is_dir():
        pytest.skip(
            "the real score files are not in ../shared; STREAMCP_SHARED may name the folder"
        )
    return folder
