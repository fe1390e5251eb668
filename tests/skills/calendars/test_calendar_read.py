"""In Berlin, summer time began on 29 March 2026; in New York, on 8 March. `~` is a space."""

from datetime import date

import pytest

from skills.calendars.ics import build_calendar
from skillway import SkillError
from skillway_skills.calendars.read import calendar_read

MONDAYS = """UID:a SUMMARY:Team RRULE:FREQ=WEEKLY
    DTSTART;TZID=Europe/Berlin:20200106T090000 DTEND;TZID=Europe/Berlin:20200106T100000"""


@pytest.fixture
def read_calendar(tmp_path):
    def read_calendar(content, start="2026-03-01", days=31, timezone="Europe/Berlin"):
        path = tmp_path / "work.ics"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return calendar_read(path, date.fromisoformat(start), days, timezone)

    return read_calendar


def format_starts(agenda):
    return [f"{busy.start:%d %H:%M}" for busy in agenda.busy]


def build_vtimezone(offset):
    return f"""BEGIN:VTIMEZONE TZID:Customized~Time~Zone BEGIN:STANDARD DTSTART:16010101T000000
        TZOFFSETFROM:{offset} TZOFFSETTO:{offset} END:STANDARD END:VTIMEZONE"""


def test_runs_through_engine(project):
    project.write("work.ics", build_calendar(MONDAYS, head="X-WR-TIMEZONE:Asia/Tokyo"))
    arguments = {"path": "work.ics", "start": "2026-03-01", "days": 3}
    start, end = "2026-03-02T17:00:00+09:00", "2026-03-02T18:00:00+09:00"
    assert project.run("calendar_read", arguments).outputs == {
        "busy": [{"start": start, "end": end, "summary": "Team", "all_day": False}],
        "free_days": ["2026-03-01", "2026-03-03"],
    }


def test_series_keeps_wall_time_across_dst_transitions(read_calendar):
    agenda = read_calendar(build_calendar(MONDAYS), timezone="America/New_York")
    assert format_starts(agenda) == ["02 03:00", "09 04:00", "16 04:00", "23 04:00", "30 03:00"]


@pytest.mark.parametrize(
    ("extra_lines", "overrides", "expected"),
    [
        ("EXDATE:20260309T080000Z,20260316T080000Z EXDATE;VALUE=DATE:20260330", [], "02 23"),
        ("RDATE;TZID=Europe/Berlin:20260302T090000,20260304T090000", [], "02 04 09 16 23 30"),
        ("RDATE;VALUE=PERIOD:20260201T080000Z/P29D", [], "01 02 09 16 23 30"),
        ("", ["RECURRENCE-ID:20260309T080000Z DTSTART:20260310T080000Z"], "02 10 16 23 30"),
        ("", ["RECURRENCE-ID:20260406T070000Z DTSTART:20260331T070000Z"], "02 09 16 23 30 31"),
        (
            "",
            ["RECURRENCE-ID:20260309T080000Z DTSTART:20260601T080000Z DTEND:20260601T090000Z"],
            "02 16 23 30",
        ),
        (
            "",
            ["RECURRENCE-ID:20260309T080000Z DTSTART:20260309T080000Z STATUS:CANCELLED"],
            "02 16 23 30",
        ),
        (
            "SEQUENCE:2 EXDATE:20260309T080000Z",
            ["SEQUENCE:1 RECURRENCE-ID:20260309T080000Z DTSTART:20260310T080000Z"],
            "02 16 23 30",
        ),
        (
            "",
            ["RECURRENCE-ID;RANGE=THISANDFUTURE:20260316T080000Z DTSTART:20260317T080000Z"],
            "02 09 17 24 31",
        ),
        ("", ["SEQUENCE:1 DTSTART:20260305T080000Z"], "05"),
    ],
)
def test_series_exceptions_are_applied(read_calendar, extra_lines, overrides, expected):
    agenda = read_calendar(
        build_calendar(f"{MONDAYS} {extra_lines}", *(f"UID:a {override}" for override in overrides))
    )
    assert " ".join(f"{busy.start:%d}" for busy in agenda.busy) == expected


@pytest.mark.parametrize(
    ("rule", "expected"),
    [
        ("FREQ=DAILY;COUNT=2", [2, 3]),
        ("FREQ=DAILY;UNTIL=20260304", [2, 3, 4]),
        ("FREQ=DAILY;UNTIL=20260304T080000Z", [2, 3, 4]),
        ("FREQ=DAILY;UNTIL=20260304T075959Z", [2, 3]),
        ("FREQ=WEEKLY;INTERVAL=2;BYDAY=MO,FR;UNTIL=99991231T235959Z", [2, 6, 16, 20, 30]),
        ("FREQ=MONTHLY;BYDAY=-1FR", [2, 27]),
        ("", [2]),
    ],
)
def test_rrules_are_expanded(read_calendar, rule, expected):
    agenda = read_calendar(
        build_calendar(f"DTSTART;TZID=Europe/Berlin:20260302T090000 RRULE:{rule}")
    )
    assert [busy.start.day for busy in agenda.busy] == expected


@pytest.mark.parametrize(
    ("event", "busy_days"),
    [
        ("DTSTART;VALUE=DATE:20260303", [3]),
        ("DTSTART;VALUE=DATE:20260303 DTEND;VALUE=DATE:20260303", [3]),
        ("DTSTART;VALUE=DATE:20260328 DTEND;VALUE=DATE:20260330", [28, 29]),
        ("DTSTART;VALUE=DATE:20260329 DURATION:P1D", [29]),
        ("DTSTART;VALUE=DATE:19900305 RRULE:FREQ=YEARLY", [5]),
        ("DTSTART;VALUE=DATE:20200101 DTEND;VALUE=DATE:20260303", [1, 2]),
        ("DTSTART;VALUE=DATE:20260228 DTEND;VALUE=DATE:20260301", []),
        ("DTSTART:20260303T220000 DTEND:20260304T000000", [3]),
        ("DTSTART:20260303T220000Z DURATION:PT2H", [3, 4]),
        ("DTSTART:20260303T000000", [3]),
        ("DTSTART:20260303T090000 TRANSP:TRANSPARENT", []),
        ("DTSTART:20260303T090000 STATUS:cancelled", []),
    ],
)
def test_event_marks_days_busy(read_calendar, event, busy_days):
    free_days = {day.day for day in read_calendar(build_calendar(event)).free_days}
    assert free_days == set(range(1, 32)) - set(busy_days)


def test_outlook_time_zones_are_resolved(read_calendar):
    assert format_starts(
        read_calendar(build_calendar("DTSTART;TZID=Tokyo~Standard~Time:20260302T120000"))
    ) == ["02 04:00"]
    event = 'DTSTART;TZID="Customized~Time~Zone":20260302T120000'
    assert format_starts(read_calendar(build_calendar(event, head=build_vtimezone("+0300")))) == [
        "02 10:00"
    ]
    assert format_starts(read_calendar(build_calendar(event, head=build_vtimezone("-0500")))) == [
        "02 18:00"
    ]


def test_vfreebusy_periods_are_read(read_calendar):
    periods = """BEGIN:VFREEBUSY FREEBUSY:20260302T080000Z/PT1H,20260303T080000Z/20260303T090000Z
        FREEBUSY;FBTYPE=FREE:20260304T080000Z/PT1H END:VFREEBUSY"""
    assert format_starts(read_calendar(build_calendar(head=periods))) == ["02 09:00", "03 09:00"]


@pytest.mark.parametrize(
    "transform",
    [
        lambda data: data.replace(b"\r\n", b"\n"),
        lambda data: data.replace(b"\r\n", b"\r"),
        lambda data: data.replace(b"\r\n", b" \r\n"),
        lambda data: b"\xef\xbb\xbf" + data,
        lambda data: data.replace(b"\r\n", b"\r\n\r\n"),
        lambda data: data.replace(b"\xc3", b"\xc3\r\n "),
        lambda data: data.replace(b"VEVENT", b"vevent").replace(b"DTSTART", b"dtstart"),
        lambda data: build_calendar().encode() + data,
        lambda data: data.decode().encode("cp1252"),
        lambda data: data.decode().replace("Caf", "Ca\r\n f").encode("utf-16"),
    ],
)
def test_file_variants_parse_identically(read_calendar, transform):
    clean = build_calendar(MONDAYS, "SUMMARY:Café DTSTART:20260303T090000 DTEND:20260303T100000")
    agenda = read_calendar(transform(clean.encode()))
    assert agenda == read_calendar(clean)
    assert agenda.busy[1].summary == "Café"


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "not a calendar"),
        ("Subject,Start Date\n", "not a calendar"),
        (build_calendar().encode("utf-8-sig") + b"\xff", "is not utf-8 text"),
        (build_calendar(MONDAYS)[:-16], "truncated"),
        (build_calendar("SUMMARY:Lunch"), '"Lunch" cannot be placed: it has no DTSTART'),
        (build_calendar("SUMMARY:Lunch DTSTART:soon"), '"Lunch" cannot be placed'),
        (build_calendar("DTSTART;TZID=Moon:20260302T120000"), 'zone "Moon"'),
        (build_calendar(MONDAYS + " EXDATE:never"), '"Team" cannot be placed'),
        (build_calendar("DTSTART:20260302T120000 RRULE:FREQ=OFTEN"), "RRULE"),
        (
            build_calendar("DTSTART:20260302T120000 RRULE:FREQ=MONTHLY;BYDAY=60MO"),
            "cannot be placed",
        ),
        (build_calendar("DTSTART:20260302T120000 RRULE:FREQ=DAILY;INTERVAL=0"), "not supported"),
        (build_calendar("DTSTART:20260302T120000 RRULE:FREQ=SECONDLY"), "not supported"),
    ],
)
def test_invalid_calendar_raises_parse_failed(read_calendar, content, cause):
    with pytest.raises(SkillError, match=f"PARSE_FAILED.*{cause}"):
        read_calendar(content)


def test_unknown_timezone_is_rejected(read_calendar):
    with pytest.raises(SkillError, match=r"INVALID_PARAMS.*Europe/Berlin"):
        read_calendar(build_calendar(), timezone="../Berlin")
