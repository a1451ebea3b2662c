"""Alembic's entry point: run inside the transaction that the caller opened."""

from alembic import context

from hamguard_store.tables import metadata

context.configure(context.config.attributes["connection"], target_metadata=metadata, render_as_batch=True)
context.run_migrations()
