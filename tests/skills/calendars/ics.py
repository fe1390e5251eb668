def build_calendar(*events, head=""):
    """Build an iCalendar document. Each event is a whitespace-separated string of lines."""
    lines = ["BEGIN:VCALENDAR", "VERSION:2.0", *head.split()]
    for event in events:
        lines += ["BEGIN:VEVENT", *event.split(), "END:VEVENT"]
    return "\r\n".join([*lines, "END:VCALENDAR", ""]).replace("~", " ")
