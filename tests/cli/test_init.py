import json
from pathlib import Path

import pytest
import yaml
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

from streamcp.cli.main import main
from streamcp.config.loader import load
from streamcp.files.reader import read_table
from tests.support.service import Service

STANDARD = "Timestamp,key,Score,label\n1706713440,a,0.1,0\n1706713441,b,0.9,1\n"


@pytest.fixture
def init(tmp_path, monkeypatch, capsys):
    """Runs the command in an empty folder; gives its monitor, or None, and what it said."""
    monkeypatch.chdir(tmp_path)

    def run(content, *arguments):
        Path("My Scores.csv").write_text(content, encoding="utf-8")
        status = main(["init", "My Scores.csv", *arguments])
        out, err = capsys.readouterr()
        if status:
            assert (status, out, err.count("\n")) == (2, "", 1)
            return None, err
        assert out == Path("streamcp.yaml").read_text(encoding="utf-8")
        [monitor] = load("streamcp.yaml").monitors.values()
        read_table("My Scores.csv", monitor)
        return monitor, err

    return run


def test_a_standard_file(init):
    monitor, said = init(STANDARD)
    assert (monitor.input.topic, monitor.input.group_by) == ("my-scores.scores", ("key",))
    assert monitor.input.fields.score == "score"
    assert (monitor.target.alpha, monitor.recalibrate.period) == (0.01, 60)
    assert "fewer for 2 of its 2 groups" in said
    assert main(["check", "-c", "streamcp.yaml"]) == 0


def test_usual_names_and_words_are_recognised(init):
    monitor, _ = init("Created At;model.risk_score;y_true\n31.01.2024;0,1;Ham\n31.01.2024;1;spam\n")
    fields, words = monitor.input.fields, monitor.input.labels
    assert (fields.timestamp, fields.score) == ("Created At", "model.risk_score")
    assert (fields.label, words.negative, words.positive) == ("y_true", ("Ham",), ("spam",))


def test_without_timestamps_it_recalibrates_by_count(init):
    assert init("0.5\n" * 5000)[0].recalibrate.every_events == 50


@pytest.mark.parametrize(
    ("target", "size"),
    [
        (["--alpha", "1e-5"], 1_000_000),
        (["--alpha", "0.001", "--confidence", "0.95"], 30_000),
        (["--recall", "0.9999"], 100_000),
        (["--alpha", "2e-7"], 10_000_000),
    ],
)
def test_the_window_grows_with_the_target(init, target, size):
    assert init(STANDARD, *target)[0].window.size == size


def test_class_probabilities_give_prediction_sets(init):
    monitor, _ = init('{"probabilities": {"cat": 0.9, "dog": 0.1}, "label": "cat"}\n')
    assert monitor.target.prediction_sets == "marginal"


def test_scores_that_point_the_other_way_are_questioned(init):
    content = "score,label\n0.9,0\n0.1,1\n"
    assert "should alarm_when be below?" in init(content)[1]
    assert "should alarm_when" not in init(content, "--force", "--alarm-when", "below")[1]


def test_a_config_is_overwritten_only_on_request(init):
    Path("streamcp.yaml").write_text("mine")
    assert "--force" in init(STANDARD)[1]
    assert main(["init", "My Scores.csv", "-o", "-"]) == 0
    assert Path("streamcp.yaml").read_text() == "mine"
    assert main(["init", "My Scores.csv", "--force", "--group-by", ""]) == 0
    assert load("streamcp.yaml").monitors["my-scores"].input.group_by == ()


@pytest.mark.parametrize(
    ("content", "arguments", "message"),
    [
        ("a_score,b_score\n1,2\n", [], "'a_score' or 'b_score'; choose with --score"),
        ("a,b\n1,2\n", [], "--score"),
        ("score,label\n1,-1\n1,1\n", [], "not clear: '-1'"),
        (STANDARD + "1706713441,b,x,1\n", [], "line 4"),
        (STANDARD, ["--group-by", "country"], "no column 'country'"),
        (STANDARD, ["--alpha", "1e-9"], "a window holds at most"),
        (STANDARD, ["--alpha", ""], "alpha must be"),
        (STANDARD, ["--topic", "a b"], "topic"),
        (STANDARD, ["--group-by", "label"], "separate fields"),
        (STANDARD, ["-o", "absent/x.yaml"], "cannot write"),
    ],
)
def test_what_cannot_be_guessed_is_asked_for(init, content, arguments, message):
    monitor, said = init(content, *arguments)
    assert monitor is None and message in said
    assert not Path("streamcp.yaml").exists()


def test_every_command_accepts_the_config(init, broker, unique_name):
    # A spreadsheet's export with no timestamps. Each group has the negatives 0.001 to 0.999.
    rows = [f"{key};0,{i:03};Ham\n" for i in range(1, 1000) for key in ("007", "Köln")]
    content = "\ufeffExport\n\nKey;model.score;Target\n" + "".join(rows) + "007;5;spam\n"
    monitor, _ = init(content, "--topic", unique_name, "--bootstrap-servers", broker.servers)
    assert monitor.recalibrate.every_events == 9
    assert main(["check", "-c", "streamcp.yaml"]) == 0
    for command in ("backtest", "send"):
        assert main([command, "-c", "streamcp.yaml", "My Scores.csv"]) == 0
    config = yaml.safe_load(Path("streamcp.yaml").read_text(encoding="utf-8"))
    config["monitors"]["my-scores"]["target"]["guard"] = False
    with Service({**config, "name": unique_name, "topics": {"shards": 2}}) as service:
        service.wait_ready()
        service.wait_until(lambda: service.total("streamcp_events_total") == 1999)
        expected = {"007": 0.99, "Köln": 0.99}
        service.wait_until(lambda: service.values("streamcp_threshold") == expected)


@settings(max_examples=40, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.text("$${}#:, &*'[-é\u2028\u201ca1", min_size=1, max_size=12))
@example("${HOME}")
@example("$${HOME}")
@example("NO")
@example("null")
@example("007")
@example("a\nb: c")
def test_the_users_text_stays_text(init, text):
    column = text.replace("\n", " ").strip() or "x"
    word = text if text.strip() else "x"
    content = json.dumps({"score": 1, "label": word, column: "a"})
    monitor, said = init(content, "--force", f"--negative={word}", f"--group-by={column}")
    assert monitor, said
    assert (monitor.input.labels.negative, monitor.input.group_by) == ((word,), (column,))
