"""The checks that ask DNS. They are imported only where `checks.resolver` is set."""
