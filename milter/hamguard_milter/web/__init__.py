"""HTTP: the console, the API and monitoring. Decisions are the service's."""
