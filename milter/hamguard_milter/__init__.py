"""The running service. Its commands, routes, headers and settings are public; its modules are not."""

__version__ = "0.3.0"
