"""A fake Context for calling a skill directly, without an engine."""

import tempfile
from pathlib import Path

from skillway import Degradation
from skillway.common.confidence import format_notice

STALE_DEGRADATION = Degradation(
    "sales", "UNAVAILABLE", "last_good", 0.5, "These are old figures.", age=7200
)


class RecordingContext:
    def __init__(self, directory):
        self.directory = directory
        self.workdir = Path(tempfile.mkdtemp(dir=directory))
        self.env = {}
        self.notice = []
        self.degradation_notes = []
        self.resources = {}

    def set_stale_notice(self):
        self.notice = format_notice(STALE_DEGRADATION.confidence, [STALE_DEGRADATION])

    def artifact(self, name):
        return Path(tempfile.mkdtemp(dir=self.directory), name)

    def degrade(self, confidence, note):
        self.degradation_notes.append(note)

    def resource(self, key, create):
        if key not in self.resources:
            self.resources[key] = create()
        return self.resources[key]
