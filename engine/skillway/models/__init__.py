"""Language model clients: the interface, the wire format and usage."""
