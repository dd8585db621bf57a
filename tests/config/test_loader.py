"""The config file: what it accepts, and what it says about the rest."""

import traceback
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from streamcp.config.loader import load
from streamcp.errors import InputError

SHIPPED = Path(__file__).parents[2] / "config"
CLEAN = """\
kafka:
  bootstrap_servers: localhost:9092
monitors:
  spam:
    input:
      topic: spam.scores
      group_by: [country]
    target:
      alpha: 0.001
      guard: false
    window:
      size: 20000
log:
  format: json
"""
SASL = CLEAN.replace(
    "monitors:",
    "  security_protocol: SASL_SSL\n  sasl_mechanism: PLAIN\n  sasl_plain_username: me\n"
    "  sasl_plain_password: PASSWORD\nmonitors:",
)


@pytest.fixture
def read(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def read(content, **options):
        Path("c.yaml").write_bytes(content.encode() if isinstance(content, str) else content)
        return load("c.yaml", **options)

    return read


@pytest.fixture
def refusal(read):
    def refusal(content, **options):
        with pytest.raises(InputError) as raised:
            read(content, **options)
        return str(raised.value)

    return refusal


@pytest.mark.parametrize("path", sorted(SHIPPED.glob("*.yaml")), ids=lambda path: path.name)
def test_every_shipped_config_loads(path):
    assert load(path).monitors["spam"].target.alpha == 0.01


SAME_MEANING = {
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "UTF-16 from PowerShell": CLEAN.replace("\n", "\r\n").encode("utf-16"),
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "no last newline": CLEAN.rstrip(),
    "document marker": f"---\n{CLEAN}...\n",
    "tab after a colon": CLEAN.replace(": ", ":\t"),
    "trailing blanks": CLEAN.replace("\n", " \t\n"),
    "capital keys": CLEAN.replace("kafka", "Kafka").replace("alpha", "ALPHA"),
    "capital word": CLEAN.replace("json", "JSON"),
    "exponent": CLEAN.replace("0.001", "1e-3").replace("20000", "2e4"),
    "no leading zero": CLEAN.replace("0.001", ".001"),
    "underscores": CLEAN.replace("20000", "20_000"),
    "leading zero is not octal": CLEAN.replace("20000", "020000"),
    "quoted number": CLEAN.replace("0.001", '"0.001"'),
    "NO": CLEAN.replace("false", "NO"),
    "off": CLEAN.replace("false", "off"),
    "one item without brackets": CLEAN.replace("[country]", "country"),
    "section with all commented out": CLEAN + "http:\n  # port: 1\n",
    "default of a variable": CLEAN.replace("0.001", "${STREAMCP_TEST_UNSET:-1e-3}"),
    "merge key": CLEAN.replace("alpha: 0.001", "<<: {alpha: 0.001, guard: true}"),
}


@pytest.mark.parametrize("case", SAME_MEANING)
def test_a_file_as_people_save_it_gives_the_clean_result(read, case):
    assert read(SAME_MEANING[case]) == read(CLEAN)


def test_words_that_yaml_would_retype_stay_text(read):
    config = CLEAN.replace("spam:", "NO:").replace(
        "[country]", "[on, 007, 1.10]\n      labels: {negative: [no], positive: [yes]}"
    )
    given_input = read(config).monitors["NO"].input
    assert given_input.group_by == ("on", "007", "1.10")
    assert (given_input.labels.negative, given_input.labels.positive) == (("no",), ("yes",))


def test_monitors_can_share_settings_through_an_alias(read):
    config = CLEAN.replace("spam:", "spam: &base").replace(
        "log:", "  other:\n    <<: *base\n    window: {size: 5000}\nlog:"
    )
    spam, other = read(config).monitors.values()
    assert (other.target, other.window.size) == (spam.target, 5000)


# What is replaced, by what, the line that is named, and words of the message.
ONE_MISTAKE = [
    ("alpha", "alhpa", 9, "unknown key 'alhpa'; did you mean 'alpha'?"),
    ("monitors", "monitor", 3, "did you mean 'monitors'?"),
    ("bootstrap_servers", "bootstrap.servers", 2, "did you mean 'bootstrap_servers'?"),
    ("format", "xyz", 14, "the keys here are format, level"),
    ("      guard", "    guard", 10, "it belongs in monitors.<name>.target"),
    ("guard: false", "Alpha: 0.5", 10, "duplicate key 'alpha', first set on line 9"),
    ("log:", "  spam: {}\nlog:", 13, "duplicate key 'spam', first set on line 4"),
    ("0.001", "0,001", 9, "no comma or percent sign"),
    ("0.001", "1%", 9, "no comma or percent sign"),
    ("0.001", "5", 9, "should be less than 1; found '5'"),
    ("0.001", "true", 9, "should be a valid number"),
    ("0.001", "nan", 9, "finite number"),
    ("0.001", "[0.1]", 9, "expected a single value"),
    ("20000", "", 12, "needs a value"),
    ("20000", "998", 12, "it must be at least 999"),
    ("0.001", "1e-320\n      confidence: 0.9", 8, "window.size can be at most 10000000"),
    ("20000", "1.5e0", 12, "valid integer"),
    ("size: 20000", "size:20000", 12, "expected a block of `key: value` lines"),
    ("size: 20000", "max_age: 60", 12, "'60' is not a duration"),
    ("size: 20000", "max_age: 1M", 12, "'1M' is not a duration"),
    ("[country]", "country, city", 7, "put a list in brackets"),
    ("[country]", "[\u201ccountry\u201d]", 7, "curly quotes"),
    ("[country]", "[a..b]", 7, "field names joined by dots"),
    ("      topic: spam.scores\n", "", 5, "monitors.spam.input.topic: this setting is required"),
    ("spam.scores", "spam scores", 6, "ASCII letters, digits"),
    ("spam.scores", "streamcp.thresholds", 6, "streamcp's own thresholds topic"),
    ("log:", "topics: {incidents: spam.scores}\nlog:", 6, "streamcp's own incidents topic"),
    ("log:", "topics: {incidents: a, thresholds: a}\nlog:", 13, "one name to the thresholds and"),
    ("spam:", "my spam:", 4, "a monitor's name is"),
    ("      size", "\tsize", 12, "has a tab"),
    ("  format", "\u00a0\u00a0format", 14, "non-breaking"),
    ("      guard", "     guard", 10, "check the indentation"),
    ("spam.scores", '"spam.scores', 6, "quoted scalar"),
    ("spam.scores", r'"C:\data"', 6, "use single quotes"),
    ("[country]", "[${A}]", 7, "put quotes around"),
    ("spam.scores", "${STREAMCP_TEST_UNSET}", 6, "STREAMCP_TEST_UNSET is not set"),
    ("spam.scores", "${TOPIC:scores}", 6, "write ${NAME} or ${NAME:-default}"),
    ("spam.scores", "!!python/name:os.system", 6, "tags are not supported"),
    ("log:", "---\nlog:", 13, "another document"),
    ("localhost", "PLAINTEXT://localhost", 2, "write host:port alone"),
    ("9092", "99999", 2, "should be host:port"),
    ("monitors:", "  group.id: x\nmonitors:", 3, "the top-level `name` sets it"),
    ("monitors:", "  enable_auto_commit: true\nmonitors:", 3, "exactly once"),
    ("monitors:", "  ssl_cafile: ca.pem\nmonitors:", 3, "while security_protocol is PLAINTEXT"),
    ("monitors:", "  linger_ms: soon\nmonitors:", 3, "valid integer"),
]


@pytest.mark.parametrize(("old", "new", "line", "words"), ONE_MISTAKE)
def test_one_mistake_gives_one_line_with_its_place_and_cause(refusal, old, new, line, words):
    [message] = refusal(CLEAN.replace(old, new)).splitlines()
    assert message.startswith(f"c.yaml:{line}: ")
    assert words in message


def test_every_problem_is_reported_at_once_in_file_order(refusal):
    config = (
        CLEAN.replace("9092", "9092\n  acks: 0")
        .replace("spam.scores", "streamcp.state")
        .replace(
            "log:", "  b:\n    input: {topic: b}\n    target: {alhpa: 1e-6}\n    drift: 3\nlog:"
        )
        .replace("json", "xml")
    )
    heading, *lines = refusal(config).splitlines()
    assert heading == "the config has 6 problems:"
    expected = ["acks", "own state topic", "at least 999999", "alhpa", "drift", "'xml'"]
    for line, words in zip(lines, expected, strict=True):
        assert words in line


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"", "is empty"),
        (b"# nothing yet\n", "is empty"),
        (b"score,label\n0.1,0\n", "expected a block"),
        (b"kafka:\nmonitors:\n", "should not be empty"),
        (f"{CLEAN}# caf\xe9 cr\xe8me\n".encode("cp1252"), "c.yaml:15: this is not UTF-8"),
        (b"#" * 2**20 + b"\n", "at most 1 MiB"),
        (b"a: " + b"[" * 500_000, "deeper than 16"),
        (b"a: &a {<<: *a}", "refers to the block that holds it"),
        (b"a: [" + b"1," * 200_000 + b"]", "more than 100,000"),
        (
            b"k0: &k0 x\n"
            + b"".join(b"k%d: &k%d [*k%d, *k%d]\n" % (i + 1, i + 1, i, i) for i in range(99)),
            "with aliases expanded",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_that_is_no_config_is_refused_with_the_cause(refusal, content, words):
    assert words in refusal(content)


def test_a_long_list_of_problems_is_cut(refusal):
    lines = refusal(CLEAN + "".join(f"key{i}: 1\n" for i in range(5000))).splitlines()
    assert (lines[0], len(lines)) == ("the config has 5000 problems; the first 50 are:", 51)


def test_a_path_that_is_no_file_is_named(tmp_path):
    with pytest.raises(InputError, match=r"absent\.yaml: No such file"):
        load(tmp_path / "absent.yaml")
    with pytest.raises(InputError, match="Is a directory"):
        load(tmp_path)


@pytest.mark.parametrize("password", ["007", "no", "null", "a: b #c", "${OTHER}", "{[\"'\\", " x "])
def test_a_variable_is_taken_letter_for_letter(read, monkeypatch, password):
    monkeypatch.setenv("PW", password)
    assert (
        read(SASL.replace("PASSWORD", "${PW}")).kafka.options()["sasl_plain_password"] == password
    )


def test_an_empty_variable_is_not_taken_for_a_choice(refusal, monkeypatch):
    monkeypatch.setenv("SURE", "")
    assert "SURE is empty" in refusal(CLEAN.replace("guard: false", "confidence: ${SURE}"))


@pytest.mark.parametrize(
    "config",
    [
        *(
            SASL.replace("PASSWORD", typed)
            for typed in ("*s3cret", "!s3cret", "&s3cret", "@s3cret")
        ),
        *(SASL.replace("PASSWORD", typed) for typed in ('"s3cret', "[s3cret]", "a: s3cret")),
        SASL.replace("PASSWORD", "a${s3cret"),
        SASL.replace("password: PASSWORD", "pasword: s3cret"),
        SASL.replace("password: PASSWORD", "password:s3cret"),
        SASL.replace("PASSWORD", "s3cret\n  sasl_plain_password: s3cret"),
        SASL.replace("PASSWORD", "s3cret").replace("SASL_SSL", "SSL"),
        CLEAN.replace("localhost", "me:s3cret@localhost"),
        CLEAN.replace("\n  bootstrap_servers: localhost:9092", " {ssl_password: a,s3cret}"),
        CLEAN.replace("\n  bootstrap_servers: localhost:9092", " {ssl_password:s3cret}"),
        CLEAN.replace("0.001", "${PW}"),
        CLEAN.replace("size: 20000", "max_age: ${PW}"),
    ],
)
def test_no_error_or_traceback_shows_a_secret(read, monkeypatch, config):
    monkeypatch.setenv("PW", "s3cret")
    with pytest.raises(InputError) as raised:
        read(config)
    assert "s3cret" not in "".join(traceback.format_exception(raised.value))


def test_offline_needs_no_cluster_but_still_checks_the_rest(read, refusal):
    unset = SASL.replace("PASSWORD", "${STREAMCP_TEST_UNSET}")
    assert "is not set" in refusal(unset)
    for config in (unset, CLEAN[CLEAN.index("monitors") :]):
        assert read(config, offline=True).monitors == read(CLEAN).monitors
    assert "is not set" in refusal(CLEAN.replace("0.001", "${STREAMCP_TEST_UNSET}"), offline=True)
    assert "did you mean" in refusal(unset.replace("mechanism", "mechansim"), offline=True)


PIECES = [
    *"\n\t :-[]{},&*!?#|>'\"\0\u00e9",
    "",
    "${",
    "<<: ",
    "null",
    "&a ",
    "*a",
    "1e99",
    "9" * 5000,
]


@settings(max_examples=400, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.lists(
        st.tuples(st.integers(0, len(SASL)), st.integers(0, 30), st.sampled_from(PIECES)),
        max_size=3,
    )
)
def test_any_damage_gives_settings_or_a_message_with_the_file(read, edits):
    config = SASL
    for start, length, piece in edits:
        config = config[:start] + piece + config[start + length :]
    try:
        assert read(config).monitors
    except InputError as error:
        assert "c.yaml" in str(error)
