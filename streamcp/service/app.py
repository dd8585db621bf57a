"""The service: an HTTP server, and a worker that starts a new session whenever Kafka fails."""

import logging
import threading
import time
from contextlib import ExitStack, closing
from http import HTTPStatus

from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4

from streamcp.config.settings import Settings
from streamcp.errors import BrokerError, StreamcpError
from streamcp.kafka_io.failures import explained, retry_seconds
from streamcp.kafka_io.follower import ThresholdFollower
from streamcp.kafka_io.transactions import was_fenced
from streamcp.service.cluster import Cluster, Stopping
from streamcp.service.helper import Helper
from streamcp.service.peers import Identity
from streamcp.service.replica import Replica
from streamcp.service.session import Session
from streamcp.service.warm import compile_loops
from streamcp.service.web import Reply, Server

log = logging.getLogger(__name__)

_STOP_SECONDS = 7.0
_REPEAT_SECONDS = 300.0
_FOLLOW_SECONDS = 60.0


class Service:
    """One replica. `shards` is for the embedded broker, whose topics must already exist."""

    def __init__(self, settings: Settings, *, shards: int | None = None) -> None:
        self.port = settings.http.port
        self.failure: Exception | None = None
        """What ended the worker, if it was not asked to stop."""
        self.ended = threading.Event()
        self._settings, self._shards = settings, shards
        self._replica = Replica(settings, snapshots=shards is None)
        self._follower = ThresholdFollower(
            settings.kafka.options(), settings.topic("thresholds"), self._replica.directory.change
        )
        self._following = False
        self._stopping = threading.Event()
        self._stack = ExitStack()

    @property
    def ready(self) -> bool:
        return self._replica.board.not_ready_because is None

    def start(self) -> None:
        """Open the port, and start work in the background."""
        pages = {
            "/metrics": self._metrics,
            "/healthz": self._health,
            "/readyz": self._readiness,
            "/v1/thresholds": self._thresholds,
        }
        server = Server(self._settings.http, pages)
        self.port, host = server.port, self._settings.http.host
        self._replica.address = f"[{host}]:{self.port}" if ":" in host else f"{host}:{self.port}"
        self._stack.callback(server.close)
        threading.Thread(target=compile_loops, name="streamcp-compiler", daemon=True).start()
        threading.Thread(target=self._work, name="streamcp-worker", daemon=True).start()

    def stop(self) -> None:
        """Commit the step in hand and leave the group. If Kafka is silent, nothing is lost."""
        self._stopping.set()
        self._follower.close(timeout=0)
        self.ended.wait(_STOP_SECONDS)
        self._stack.close()

    def _work(self) -> None:
        try:
            self._run_sessions()
        except Stopping:
            pass
        except Exception as error:
            self.failure = error
        finally:
            self._replica.board.not_ready("stopped")
            self.ended.set()

    def _run_sessions(self) -> None:
        replica, identity = self._replica, Identity(self._settings, self.port)
        failures, said, said_at = 0, "", 0.0
        while not self._stopping.is_set():
            try:
                with explained("work with Kafka"), ExitStack() as stack:
                    cluster = Cluster(self._settings, identity, self._stopping, self._shards, stack)
                    # Before the connections close, which can take a while.
                    stack.callback(replica.board.not_ready, "reconnecting")
                    replica.board.connected()
                    self._follow(cluster)
                    helper = stack.enter_context(closing(Helper(self._settings.monitors)))
                    Session(replica, cluster, helper).run()
            except StreamcpError as error:
                # Once it has worked, even a refused login may be a passing fault of the cluster.
                if not isinstance(error, BrokerError) and not replica.has_been_ready:
                    raise
                if was_fenced(error):
                    identity.fenced()
                if replica.board.failed(str(error)):
                    failures, said = 0, ""
                if str(error) != said or time.monotonic() - said_at > _REPEAT_SECONDS:
                    said, said_at = str(error), time.monotonic()
                    log.error("%s; trying again", error)
                replica.roll_back()
                self._stopping.wait(retry_seconds(error, failures))
                failures += 1

    def _follow(self, cluster: Cluster) -> None:
        """The limit on groups needs every replica's thresholds before any input is read."""
        if not self._following:
            self._following = True
            self._follower.start()
        cluster.patiently(self._follower.wait_synced, "read the thresholds", _FOLLOW_SECONDS)

    def _metrics(self) -> Reply:
        return Reply(HTTPStatus.OK, self._replica.board.page(), CONTENT_TYPE_PLAIN_0_0_4)

    def _health(self) -> Reply:
        """A restart does not bring Kafka back, so an outage is no ill health."""
        if self.ended.is_set():
            return Reply(HTTPStatus.SERVICE_UNAVAILABLE, b"stopped\n")
        return Reply(HTTPStatus.OK, b"ok\n")

    def _readiness(self) -> Reply:
        if reason := self._replica.board.not_ready_because:
            return Reply(HTTPStatus.SERVICE_UNAVAILABLE, f"not ready: {reason}\n".encode())
        return Reply(HTTPStatus.OK, b"ready\n")

    def _thresholds(self) -> Reply:
        if not self._follower.wait_synced(0):
            return Reply(HTTPStatus.SERVICE_UNAVAILABLE, b"the thresholds have not been read yet\n")
        body, etag = self._replica.directory.page()
        return Reply(HTTPStatus.OK, body, "application/json", etag)
