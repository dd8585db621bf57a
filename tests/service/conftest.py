import logging

import pytest

from streamcp.service.warm import compile_loops
from tests.support.broker import Broker
from tests.support.deployment import Deployment


@pytest.fixture
def deployment(broker, unique_name, caplog):
    compile_loops()
    caplog.set_level(logging.INFO, "streamcp")
    with Deployment(broker, unique_name, caplog) as made:
        yield made


@pytest.fixture
def own_broker(kafka_installed):
    """One that a test may kill. It is not started yet."""
    made = Broker()
    yield made
    made.close()
