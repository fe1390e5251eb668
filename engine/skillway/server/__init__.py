"""The HTTP API and the web page: thin adapters over Engine and Agent."""
