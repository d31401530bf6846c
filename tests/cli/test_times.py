from datetime import UTC, datetime

import pytest

from monitor.cli.times import parse_time
from monitor.domain.errors import UsageError

NOW = datetime(2030, 6, 15, 12, tzinfo=UTC)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("2030-06-03", "2030-06-03T00:00"),
        ("2030-6-3", "2030-06-03T00:00"),
        ("2030/06/03 08:30", "2030-06-03T08:30"),
        ("20300603", "2030-06-03T00:00"),
        ("2030-06", "2030-06-01T00:00"),
        (" 2030-06-03t08:30:00z ", "2030-06-03T08:30"),
        ("2030-06-03 08:30 UTC", "2030-06-03T08:30"),
        ("2030-06-03T08:30+02:00", "2030-06-03T06:30"),
        ("2030-06-03 08:30 UTC+2", "2030-06-03T06:30"),
        ("June 3rd, 2030 2pm", "2030-06-03T14:00"),
        ("25.05.2030", "2030-05-25T00:00"),
        ("5/25/2030", "2030-05-25T00:00"),
        ("08:30", "2030-06-15T08:30"),
        ("Yesterday", "2030-06-14T00:00"),
        ("90m", "2030-06-15T10:30"),
        ("2 Hours ago", "2030-06-15T10:00"),
        ("1907755200", "2030-06-15T12:00"),
    ],
)
def test_times_as_people_type_them(text, expected):
    assert parse_time("--since", text, NOW) == datetime.fromisoformat(f"{expected}Z")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("03/06/2030", "could be 2030-03-06 or 2030-06-03"),
        ("2030-06-03 08:30 XYZT", "cannot read"),
        ("2030-02-30", "cannot read"),
        ("24", "cannot read"),
        ("", "cannot read"),
    ],
)
def test_a_doubtful_time_is_refused(text, message):
    with pytest.raises(UsageError, match=message):
        parse_time("--since", text, NOW)
