import logging

import pytest

from streamcp.service.directory import Directory
from streamcp.service.news import News
from streamcp.service.shard import Output
from tests.support.thresholds import message


@pytest.mark.parametrize(("on_the_topic", "logged"), [(1, []), (2, ["calibrated"])])
def test_only_an_earlier_version_makes_a_status_old_news(on_the_topic, logged, caplog):
    directory = Directory({})
    directory.change("spam", "all", message(version=on_the_topic))
    with caplog.at_level(logging.INFO, "streamcp.service.news"):
        News(directory).of_outputs([Output(thresholds=[message(version=2)])])
    assert [record.fields["event"] for record in caplog.records] == logged
