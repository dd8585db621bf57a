"""kafka-python's three clients: connected, with safe settings, or else one clear error.

`options` are what the user set, and each client takes those it knows. They cannot undo the
settings that correctness rests on. `overrides` come from our own code, and can.
"""

import contextlib
import logging
import time
from collections import Counter
from collections.abc import Mapping
from difflib import get_close_matches
from typing import Any

from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer, errors
from kafka.net.compat import KafkaNetClient
from kafka.net.manager import KafkaConnectionManager
from kafka.net.selector import NetworkSelector

from streamcp.errors import BrokerError, InputError, StreamcpError
from streamcp.kafka_io.committed import CommittedRecords
from streamcp.kafka_io.failures import AuthenticationError, connection_failure
from streamcp.kafka_io.receiving import read_whole_responses

__all__ = [
    "AuthenticationError",
    "Options",
    "admin",
    "check_names",
    "consumer",
    "discard",
    "producer",
]

Options = Mapping[str, Any]

_KNOWN = {
    *KafkaConsumer.DEFAULT_CONFIG,
    *KafkaProducer.DEFAULT_CONFIG,
    *KafkaAdminClient.DEFAULT_CONFIG,
}
_DEFAULTS = {
    "client_id": "streamcp",
    "bootstrap_timeout_ms": 10_000,
    # The library's 30 s would stretch every outage by as much.
    "reconnect_backoff_max_ms": 2000,
    "metrics_enabled": False,
    "max_poll_records": 10_000,
    # Given None, OpenSSL would ask for an encrypted key's password on the terminal.
    "ssl_password": "",
}
_FIXED = {
    "enable_auto_commit": False,
    "auto_offset_reset": "earliest",
    "isolation_level": "read_committed",
    "allow_auto_create_topics": False,
    "acks": "all",
    "group_id": None,
    "group_instance_id": None,
    "transactional_id": None,
}
_ATTEMPTS_PER_SERVER = 2
_PAUSE_SECONDS = 0.05

# At DEBUG these print the whole config, and SASL requests, with the password in them.
for _name in ("kafka.admin.client", "kafka.net.connection", "kafka.protocol.parser"):
    logging.getLogger(_name).addFilter(lambda record: record.levelno > logging.DEBUG)


def consumer(options: Options, **overrides: Any) -> KafkaConsumer:
    """A consumer of committed records, that commits nothing itself and can read compacted logs."""
    made = _connect(KafkaConsumer, options, overrides)
    made._fetcher.PartitionRecords = CommittedRecords
    return made


def producer(options: Options, **overrides: Any) -> KafkaProducer:
    """An idempotent producer that waits for every in-sync replica."""
    return _connect(KafkaProducer, options, overrides)


def discard(producer: KafkaProducer) -> None:
    """Close a producer, and drop what it has not sent."""
    # close() alone raises while records are pending, and leaves its thread retrying them.
    producer._sender.force_close()
    producer._sender.join(1)
    with contextlib.suppress(errors.KafkaError):
        producer.close(timeout=0)


def admin(options: Options, **overrides: Any) -> KafkaAdminClient:
    """An admin client."""
    return _connect(KafkaAdminClient, options, overrides)


def check_names(options: Options) -> None:
    """Refuse an option that no client knows: a misspelt security setting must not be dropped."""
    for name in sorted(options.keys() - _KNOWN):
        hints = [f"; did you mean {near}?" for near in get_close_matches(name, _KNOWN, 1)]
        raise InputError(f"{name!r} is not a kafka-python option{''.join(hints)}")


def _connect(kind: Any, options: Options, overrides: Options) -> Any:
    check_names(options)
    wanted = {**_DEFAULTS, **options, **_FIXED}
    config = {name: value for name, value in wanted.items() if name in kind.DEFAULT_CONFIG}
    config.update(overrides)
    networks: list[KafkaNetClient] = []

    def connected_network(**settings: Any) -> KafkaNetClient:
        selector = NetworkSelector(**settings)
        connections = _Connections(selector, **settings)
        networks.append(_Network(net=selector, manager=connections))
        connections.bootstrap(settings["bootstrap_timeout_ms"])
        return networks[0]

    try:
        return kind(**config, kafka_client=connected_network)
    except BaseException as error:
        # A client that fails half-built leaves its thread and its sockets behind.
        for network in networks:
            network.close()
        if isinstance(error, StreamcpError):
            raise
        if isinstance(error, errors.KafkaConfigurationError | ValueError | TypeError):
            raise InputError(f"the Kafka options cannot be used: {error}") from error
        raise


class _Network(KafkaNetClient):  # type: ignore[misc]
    def await_ready(self, node_id: Any, timeout_ms: float = 30_000) -> bool:
        """If this raises for a coordinator that has gone, the producer drops its request."""
        try:
            return bool(super().await_ready(node_id, timeout_ms))
        except errors.KafkaConnectionError:
            time.sleep(_PAUSE_SECONDS)
            return False


class _Connections(KafkaConnectionManager):  # type: ignore[misc]
    """Knows why a bootstrap failed. The library only logs that, and retries until time is up."""

    def __init__(self, net: NetworkSelector, **settings: Any) -> None:
        super().__init__(net, **settings)
        self._causes: dict[str, BaseException] = {}
        self._attempts: Counter[str] = Counter()

    # Without `refresh`, the admin client's own call finds the work done.
    def bootstrap(self, timeout_ms: float | None = None, refresh: bool = False) -> None:
        try:
            # The library's own timeout does not cover a TLS handshake that gets no answer.
            self.run(self.wait_for, self.bootstrap_async(timeout_ms, refresh), timeout_ms)
        except errors.KafkaError:
            failures = [connection_failure(c, self.config) for c in self._causes.values() or [None]]
            raise min(failures, key=lambda failure: isinstance(failure, BrokerError)) from None

    def get_connection(self, node_id: Any, *args: Any, **kwargs: Any) -> Any:
        connection = super().get_connection(node_id, *args, **kwargs)
        if not self.bootstrapped:
            connection.close_future.add_errback(self._failed, node_id)
        return connection

    async def _build_transport(self, node: Any, timeout_at: float | None = None) -> Any:
        transport = await super()._build_transport(node, timeout_at)
        read_whole_responses(transport)
        return transport

    def _failed(self, node_id: str, cause: BaseException) -> None:
        if self.closed or self.bootstrapped:
            return
        self._causes[node_id] = cause
        # A refused password is not tried twice, which could lock the account.
        passing = isinstance(connection_failure(cause, self.config), BrokerError)
        self._attempts[node_id] += 1 if passing else _ATTEMPTS_PER_SERVER
        servers = self.cluster.bootstrap_brokers()
        if all(self._attempts[server.node_id] >= _ATTEMPTS_PER_SERVER for server in servers):
            self.close()
