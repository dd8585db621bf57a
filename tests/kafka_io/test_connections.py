"""TLS, mutual TLS, SASL and an outage, on a broker of this module's own."""

import json
import logging
import traceback
from contextlib import closing

import pytest
from kafka import TopicPartition

from streamcp.client import Client
from streamcp.errors import BrokerError, InputError
from streamcp.kafka_io import clients
from streamcp.kafka_io.clients import AuthenticationError
from streamcp.kafka_io.committed import read_to_end
from tests.support.secured import SecuredBroker
from tests.support.thresholds import eventually, message, publish

WRONG = "wrong-s3cret"


@pytest.fixture(scope="module")
def secured(kafka_installed):
    with SecuredBroker() as own:
        yield own


@pytest.mark.parametrize("way", ["MUTUAL", "PLAIN", "SCRAM-SHA-512"])
def test_the_client_needs_only_its_documented_rights_and_logs_no_secret(
    secured, way, unique_name, caplog
):
    thresholds, scores = (secured.create_topic(f"{unique_name}.{name}") for name in "ts")
    publish(secured.servers, thresholds, message(threshold=0.5))
    secured.allow(
        [
            f"--topic {thresholds} --operation Read --operation Describe",
            f"--topic {scores} --operation Write --operation Describe",
        ]
    )
    caplog.set_level(logging.DEBUG)
    given, topics = secured.options(way), {"thresholds_topic": thresholds, "input_topic": scores}
    with Client(given["bootstrap_servers"], "spam", kafka=given, wait=60, **topics) as client:
        client.report(client.decide(0.6), 0)
        assert client.flush(30)
    assert "Bootstrap complete" in caplog.text
    assert "s3cret" not in caplog.text


def test_without_the_right_to_read_the_client_says_so(secured, unique_name):
    given, topic = secured.options("PLAIN"), secured.create_topic(unique_name)
    with Client(given["bootstrap_servers"], "spam", kafka=given, thresholds_topic=topic) as client:
        assert f"cannot read {topic}: Kafka's ACLs forbid it" in client.health().error


REFUSED = AuthenticationError
MISTAKES = [
    ("PLAIN", {"sasl_plain_password": WRONG}, REFUSED, "SASL PLAIN authentication failed"),
    ("SCRAM-SHA-512", {"sasl_plain_password": WRONG}, REFUSED, "SASL SCRAM-SHA-512 authentication"),
    ("TLS", {"ssl_cafile": "stranger.pem"}, REFUSED, "certificate is not trusted"),
    (
        "MUTUAL",
        {"ssl_certfile": "stranger.pem", "ssl_keyfile": "stranger.key"},
        REFUSED,
        "client's",
    ),
    ("MUTUAL", {"ssl_certfile": None, "ssl_keyfile": None}, REFUSED, "this client's TLS"),
    ("MUTUAL", {"ssl_password": WRONG}, InputError, "cannot load the TLS files"),
    ("MUTUAL", {"ssl_password": None}, InputError, "ssl_password"),
    ("TLS", {"ssl_cafile": "absent.pem"}, InputError, "absent.pem"),
    ("PLAIN", {"security_protocol": "SSL"}, BrokerError, "other TLS or SASL settings"),
    ("TLS", {"security_protocol": "PLAINTEXT"}, BrokerError, "other TLS or SASL settings"),
]


@pytest.mark.parametrize(("way", "changes", "kind", "cause"), MISTAKES)
def test_a_mistake_is_one_line_that_names_it(
    secured, way, changes, kind, cause, caplog, monkeypatch
):
    monkeypatch.chdir(secured.directory)
    caplog.set_level(logging.DEBUG)
    given = {name: value for name, value in (secured.options(way) | changes).items() if value}
    with pytest.raises(kind, match=cause) as raised:
        clients.admin(given)
    assert "\n" not in str(raised.value)
    assert "s3cret" not in caplog.text + "".join(traceback.format_exception(raised.value))


def test_security_that_the_listener_does_not_have(secured):
    with pytest.raises(BrokerError, match="does this listener use TLS"):
        clients.admin({**secured.options("TLS"), "bootstrap_servers": secured.servers})
    with pytest.raises(REFUSED, match="does not use SASL"):
        clients.admin({**secured.options("PLAIN"), "bootstrap_servers": secured.address("TLS")})


def test_a_wrong_password_stops_the_client_at_once(secured):
    given = {**secured.options("PLAIN"), "sasl_plain_password": WRONG}
    with pytest.raises(REFUSED):
        Client(given["bootstrap_servers"], "spam", kafka=given)


def test_an_outage_ends_a_read_but_the_client_rides_it_out(secured, unique_name):
    thresholds, scores = (secured.create_topic(f"{unique_name}.{name}") for name in "ts")
    publish(secured.servers, thresholds, message(threshold=0.5))
    given = secured.options("TLS")
    topics = {"thresholds_topic": thresholds, "input_topic": scores}
    with (
        Client(secured.address("TLS"), "spam", kafka=given, **topics) as client,
        closing(clients.consumer(given)) as consumer,
        closing(clients.admin(given)) as admin,
        closing(clients.producer(given, transactional_id=unique_name)) as unfinished,
    ):
        client.report(client.decide(0), 0)
        assert client.flush(30)
        blocked = secured.create_topic(f"{unique_name}.blocked")
        publish(secured.servers, blocked, (b"k", b"first"))
        unfinished.init_transactions()
        unfinished.begin_transaction()
        unfinished.send(blocked, b"never committed").get(30)
        records = read_to_end(consumer, admin, [TopicPartition(blocked, 0)], patience=200)
        assert next(records).value == b"first"

        secured.kill()
        with pytest.raises(BrokerError, match="cannot find the end"):
            next(records)
        eventually(lambda: not client.health().following)
        for score in range(1, 100):
            assert client.report(client.decide(score), 0)
        assert client.is_alarm(0.6)
        assert not client.flush(0.1)
        assert client.health()[2:] == (1, 99, 0)
        late = Client(secured.address("TLS"), "spam", kafka=given, fallback=9, **topics)
        assert not late.is_alarm(0.8)
        late.report(late.decide(100), 0)

        secured.start()
        publish(secured.servers, thresholds, message(threshold=0.7))
        eventually(lambda: not client.is_alarm(0.6) and late.is_alarm(0.8))
        assert client.flush(60)
        assert late.close(60)
        assert client.health() == (True, None, 100, 0, 0)
    with closing(clients.consumer(given)) as consumer, closing(clients.admin(given)) as admin:
        records = list(read_to_end(consumer, admin, [TopicPartition(scores, 0)]))
    assert sorted(e["score"] for r in records for e in json.loads(r.value)) == list(range(101))
