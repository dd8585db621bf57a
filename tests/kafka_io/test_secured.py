"""TLS, mutual TLS, SASL and an outage, on a broker of this module's own."""

import json
import logging
import subprocess
import traceback
from contextlib import closing

import pytest
from kafka import TopicPartition

from streamcp.client import Client
from streamcp.errors import BrokerError, InputError
from streamcp.kafka_io import clients
from streamcp.kafka_io.clients import AuthenticationError
from streamcp.kafka_io.committed import read_to_end
from tests.support.broker import HOST, Broker
from tests.support.prerequisites import program
from tests.support.thresholds import eventually, message, publish

PASSWORD, WRONG, KEY_PASSWORD = "right-s3cret", "wrong-s3cret", "key-s3cret"


@pytest.fixture(scope="module")
def keys(tmp_path_factory):
    folder = tmp_path_factory.mktemp("keys")
    openssl = program("openssl", "`apt-get install openssl`")
    for name in ("broker", "client", "stranger"):
        # The stranger borrows the client's name, or the broker's list of issuers would hide it.
        subject = "client" if name == "stranger" else name
        command = (
            f"req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -days 2 -subj /CN={subject} "
            f"-addext subjectAltName=IP:{HOST} -keyout {name}.key -out {name}.crt "
            + ("-nodes" if name == "broker" else f"-passout pass:{KEY_PASSWORD}")
        )
        subprocess.run([openssl, *command.split()], cwd=folder, check=True, capture_output=True)
    pem = (folder / "broker.key").read_text() + (folder / "broker.crt").read_text()
    (folder / "broker.pem").write_text(pem)
    return folder


@pytest.fixture(scope="module")
def secured(kafka_installed, keys):
    security = "org.apache.kafka.common.security"
    properties = {
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": keys / "broker.pem",
        "ssl.truststore.type": "PEM",
        "ssl.truststore.location": keys / "client.crt",
        "listener.name.mutual.ssl.client.auth": "required",
        "sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-512",
        "listener.name.login.plain.sasl.jaas.config": (
            f'{security}.plain.PlainLoginModule required user_app="{PASSWORD}";'
        ),
        "listener.name.login.scram-sha-512.sasl.jaas.config": (
            f"{security}.scram.ScramLoginModule required;"
        ),
    }
    listeners = {"MUTUAL": "SSL", "LOGIN": "SASL_SSL"}
    with Broker(properties=properties, listeners=listeners, scram_users={"app": PASSWORD}) as own:
        yield own


@pytest.fixture
def options(secured, keys):
    def build(listener, **changes):
        common = {"bootstrap_servers": secured.address(listener), "ssl_cafile": "broker.crt"}
        login = {
            "security_protocol": "SASL_SSL",
            "sasl_mechanism": "PLAIN",
            "sasl_plain_username": "app",
            "sasl_plain_password": PASSWORD,
        }
        mutual = {
            "security_protocol": "SSL",
            "ssl_certfile": "client.crt",
            "ssl_keyfile": "client.key",
            "ssl_password": KEY_PASSWORD,
        }
        merged = common | (login if listener == "LOGIN" else mutual) | changes
        return {k: str(keys / v) if k.endswith("file") else v for k, v in merged.items() if v}

    return build


@pytest.mark.parametrize(
    ("listener", "changes"),
    [("MUTUAL", {}), ("LOGIN", {}), ("LOGIN", {"sasl_mechanism": "SCRAM-SHA-512"})],
)
def test_records_go_both_ways_and_no_secret_is_logged(
    secured, options, listener, changes, unique_name, caplog
):
    topic, given = secured.create_topic(unique_name), options(listener, **changes)
    caplog.set_level(logging.DEBUG)
    with closing(clients.producer(given)) as producer:
        producer.send(topic, b"hello").get(30)
    with closing(clients.consumer(given)) as consumer, closing(clients.admin(given)) as admin:
        [record] = read_to_end(consumer, admin, [TopicPartition(topic, 0)])
    assert record.value == b"hello"
    assert "Bootstrap complete" in caplog.text
    assert "s3cret" not in caplog.text


SCRAM = {"sasl_mechanism": "SCRAM-SHA-512"}
STRANGER = {"ssl_certfile": "stranger.crt", "ssl_keyfile": "stranger.key"}
MISTAKES = [
    ("LOGIN", {"sasl_plain_password": WRONG}, AuthenticationError, "SASL PLAIN authentication"),
    ("LOGIN", {**SCRAM, "sasl_plain_password": WRONG}, AuthenticationError, "SASL SCRAM-SHA-512"),
    ("LOGIN", {"sasl_mechanism": "SCRAM-SHA-256"}, AuthenticationError, "does not offer"),
    ("LOGIN", {"ssl_cafile": "stranger.crt"}, AuthenticationError, "certificate is not trusted"),
    ("LOGIN", {"security_protocol": "SSL"}, BrokerError, "other TLS or SASL settings"),
    ("LOGIN", {"security_protocol": "PLAINTEXT"}, BrokerError, "other TLS or SASL settings"),
    ("MUTUAL", STRANGER, AuthenticationError, "refused this client's TLS certificate"),
    ("MUTUAL", dict.fromkeys(STRANGER), AuthenticationError, "refused this client's TLS"),
    ("MUTUAL", {"ssl_password": WRONG}, InputError, "cannot load the TLS files"),
    ("MUTUAL", {"ssl_password": None}, InputError, "ssl_password"),
    ("MUTUAL", {"ssl_cafile": "absent.crt"}, InputError, "absent.crt"),
    ("PLAINTEXT", {}, BrokerError, "does this listener use TLS"),
]


@pytest.mark.parametrize(("listener", "changes", "kind", "cause"), MISTAKES)
def test_a_mistake_is_one_line_that_names_it(options, listener, changes, kind, cause, caplog):
    caplog.set_level(logging.DEBUG)
    with pytest.raises(kind, match=cause) as raised:
        clients.admin(options(listener, **changes))
    assert "\n" not in str(raised.value)
    assert "s3cret" not in caplog.text + "".join(traceback.format_exception(raised.value))


def test_a_wrong_password_stops_the_client_at_once(secured, options):
    with pytest.raises(AuthenticationError):
        Client(secured.address("LOGIN"), "spam", kafka=options("LOGIN", sasl_plain_password=WRONG))


def test_an_outage_ends_a_read_but_the_client_rides_it_out(secured, options, unique_name):
    thresholds, scores = (secured.create_topic(f"{unique_name}.{name}") for name in "ts")
    publish(secured.servers, thresholds, message(threshold=0.5))
    given = options("LOGIN")
    topics = {"thresholds_topic": thresholds, "input_topic": scores}
    with (
        Client(secured.address("LOGIN"), "spam", kafka=given, **topics) as client,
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
        late = Client(secured.address("LOGIN"), "spam", kafka=given, fallback=9, **topics)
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
