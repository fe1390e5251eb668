"""The skill-authoring API: declarations, signatures, the context and parameter types."""
