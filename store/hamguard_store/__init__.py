"""Tables, migrations and queries. Models and features are opaque bytes here. Not a public interface."""
