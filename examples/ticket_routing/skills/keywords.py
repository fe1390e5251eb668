import re

from pydantic import BaseModel

from skillway import skill

TEAM_PATTERNS = {
    "billing": r"\b(invoice|charge|refund|pay)",
    "technical": r"\b(error|crash|outage|password|log ?in)",
}


class Team(BaseModel):
    label: str


@skill(effect="read")
def team_by_keywords(text: str) -> Team:
    """Guess a ticket's team from its words, for when no model answers."""
    matches = (
        team for team, pattern in TEAM_PATTERNS.items() if re.search(pattern, text, re.IGNORECASE)
    )
    return Team(label=next(matches, "general"))
