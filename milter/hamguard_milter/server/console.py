"""The process that serves the console, the API and the metrics."""

import socket
from collections.abc import Callable
from dataclasses import replace

import uvicorn

from hamguard_milter.filter.counters import Counters
from hamguard_milter.server.following import Derived
from hamguard_milter.site import Site
from hamguard_milter.web.application import create_app


def run_console(site: Callable[[], Site], listener: socket.socket, counters: Counters) -> None:
    limits = site().settings.limits
    config = uvicorn.Config(
        create_app(Derived(site, lambda now: replace(now, has_keeper=True)), counters),
        ws="none",
        lifespan="off",
        log_config=None,
        access_log=False,
        server_header=False,
        proxy_headers=False,  # A client that could name its own address could escape listen.networks.
        limit_concurrency=limits.connections,
        timeout_graceful_shutdown=round(limits.drain_seconds),
    )
    uvicorn.Server(config).run([listener])
