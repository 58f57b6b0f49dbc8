import argparse
import time
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from gateway.cli.entries import moment

TOKYO = ZoneInfo("Asia/Tokyo")


@pytest.fixture(autouse=True)
def in_tokyo():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", "Asia/Tokyo")
        time.tzset()
        yield
    time.tzset()


def read(text):
    return datetime.fromtimestamp(moment(text) / 1000, TOKYO)


def test_words_and_local_times_are_read_on_this_machines_clock_and_said(capsys):
    today = datetime.now(TOKYO).replace(hour=0, minute=0, second=0, microsecond=0)
    assert read("yesterday") == today - timedelta(1)
    assert read("yesterday 14:30") == today - timedelta(hours=9.5)
    tuesday = read("tuesday")
    assert (tuesday.weekday(), tuesday.hour) == (1, 0)
    assert timedelta(0) <= today - tuesday <= timedelta(7)
    assert abs(read("2 hours ago").timestamp() - time.time() + 7200) < 600
    capsys.readouterr()
    for text in ("4 Sep 2026 9:00", "2026-09-04 09:00 local", "September 4, 2026 at 9am"):
        assert read(text) == datetime(2026, 9, 4, 9, tzinfo=TOKYO)
        said = "as Fri 4 Sep 2026 09:00:00 JST (2026-09-04T00:00:00.000Z).\n"
        assert capsys.readouterr().err == f"Taking {text} {said}"


def test_an_iso_time_is_in_utc_as_released_and_that_is_said(capsys):
    assert read("2026-09-04T00:00Z") == datetime(2026, 9, 4, 9, tzinfo=TOKYO)
    assert capsys.readouterr().err == ""
    assert read("2026-09-04 00:00") == datetime(2026, 9, 4, 9, tzinfo=TOKYO)
    assert "UTC, unless `local` follows" in capsys.readouterr().err


@pytest.mark.parametrize(
    "text", ["", "15", "4/9", "soon", "15x", "2026-13-45", "a" * 500, "1 Jan 0001"]
)
def test_what_is_no_time_or_could_be_several_is_refused(text):
    with pytest.raises(argparse.ArgumentTypeError, match="must be an age"):
        moment(text)
