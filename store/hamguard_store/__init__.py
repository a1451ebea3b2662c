"""Tables, migrations and queries. Models and features are opaque bytes here. Not a public interface."""


class StoreError(Exception):
    """The database is absent, locked, full or otherwise unusable. Nothing was written."""


class StoreLocked(StoreError):
    """Another session holds it for longer than we wait, as a migration does."""


class RowRefused(StoreError):
    """The database objects to a value that it was given, so the same write would fail again."""
