"""An MCP server that exposes a project's workflows and skills as tools."""
