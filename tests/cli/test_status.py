import json
from datetime import UTC, datetime, timedelta

import pytest
import yaml

from streamcp.cli.main import main
from tests.support.broker import HOST, free_ports
from tests.support.thresholds import message, publish, record

HOSTILE = "\x1b]0;title\x07\x9b2J\r\n\u202e"


@pytest.fixture
def status(tmp_path, unique_name, capsys):
    def run(servers, *flags):
        monitors = {"spam": {"input": {"topic": "scores"}, "target": {"alpha": 0.01}}}
        config = {"name": unique_name, "kafka": {"bootstrap_servers": servers}}
        path = tmp_path / "streamcp.yaml"
        path.write_text(yaml.safe_dump({**config, "monitors": monitors}))
        return main(["status", "-c", str(path), *flags]), *capsys.readouterr()

    return run


@pytest.fixture
def topic(broker, unique_name):
    return broker.create_topic(f"{unique_name}.thresholds")


def test_the_table_has_each_groups_latest_threshold(broker, topic, status):
    then = {"computed_at": datetime.now(UTC) - timedelta(days=3, hours=1)}
    publish(
        broker.servers,
        topic,
        message("日本", 0.1),
        message("gone", 0.1),
        message("日本", 0.75, conformal_threshold=0.5, version=2, **then),
        message("BR", None, **then),
        message("US", 0.25, status="biased_labels", **then),
        message("US", 0.25, monitor="of-another-config"),
        (b"spam/gone", None),
        (b"spam/US", b"junk"),
    )
    code, out, err = status(broker.servers)
    assert (code, err) == (0, f"streamcp: skipped 1 unreadable records on {topic}\n")
    assert out.splitlines() == [
        "MONITOR  GROUP  STATUS             THRESHOLD  ALPHA  SAMPLES  VERSION  AGE  NOTE",
        "spam     BR     insufficient_data  -          0.01   12       1        3d   "
        "needs 99 samples",
        "spam     US     biased_labels      0.25       0.01   500      1        3d   held",
        "spam     日本   calibrated         0.75       0.01   500      2        3d   "
        "0.5 before the guard",
    ]


def test_json_is_exact_and_control_characters_stay_inert(broker, topic, status):
    published = message(HOSTILE, 0.1 + 0.2)
    publish(broker.servers, topic, published)
    table, as_json = status(broker.servers)[1], status(broker.servers, "--json")[1]
    assert json.loads(as_json) == {"thresholds": [json.loads(record(published)[1])]}
    assert r"\x1b]0;title\x07\x9b2J\r\n\u202e" in table
    assert (table + as_json).replace("\n", "").isprintable()


def test_an_empty_topic_says_so(broker, topic, status):
    code, out, err = status(broker.servers, "--json")
    assert (code, json.loads(out)) == (0, {"thresholds": []})
    assert "no threshold of spam yet" in err


def test_a_missing_topic_or_broker_is_one_line(broker, status):
    down = f"{HOST}:{free_ports(1)[0]}"
    for servers, cause in [(broker.servers, "does not exist"), (down, "unreachable")]:
        code, out, err = status(servers)
        assert (code, out, err.count("\n")) == (1, "", 1)
        assert cause in err
