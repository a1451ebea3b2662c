"""Health, readiness and Prometheus metrics. They need no token, so they name no address or message."""

import threading
from collections.abc import Iterator, Mapping
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass
from itertools import accumulate

from fastapi import APIRouter, Request, Response
from fastapi.responses import JSONResponse
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.registry import Collector
from prometheus_client.utils import floatToGoString

from hamguard_learner.errors import HamguardError
from hamguard_milter.admin.status.summary import Status, read_status
from hamguard_milter.filter.counters import BUCKETS, MESSAGES, VERDICTS, Counters, Trouble
from hamguard_milter.site import Site
from hamguard_milter.web.access import ThisSite
from hamguard_store import StoreError
from hamguard_store.database import Store
from hamguard_store.queries.log import verdicts
from hamguard_store.queries.site import state

router = APIRouter()

PROBE_SECONDS = 3.0
"""Prometheus gives up on a scrape after 10."""


@router.api_route("/healthz", methods=["GET", "HEAD"])
async def health() -> dict[str, str]:
    return {"status": "ok"}


@router.api_route("/readyz", methods=["GET", "HEAD"])
def readiness(request: Request, site: ThisSite) -> Response:
    store_up = _is_storing(request.app.state.counters) and request.app.state.probe(site.store)
    checks = {"scoring": site.live.current() is not None, "store": store_up}
    return JSONResponse(checks, 200 if all(checks.values()) else 503)


@router.get("/metrics")
def metrics(request: Request, site: ThisSite) -> Response:
    exposition = generate_latest(_Scrape(site, request.app.state.counters, request.app.state.probe))
    return Response(exposition, media_type=CONTENT_TYPE_PLAIN_0_0_4)


@dataclass(frozen=True)
class _Scrape(Collector):
    site: Site
    counters: Counters
    probe: "Probe"

    def collect(self) -> Iterator[Metric]:
        yield from _of_workers(self.counters)
        live = self.site.live.current()
        yield _gauge("model", "The model that this node serves; 0 for none.", (live and live.model_id) or 0)
        status, answers = None, self.probe(self.site.store)
        if answers:
            try:
                with suppress(HamguardError):
                    status = read_status(self.site)
            except StoreError:
                answers = False
        store_up = answers and _is_storing(self.counters)
        yield _gauge("store_up", "Whether the store answers, and takes this node's verdicts.", store_up)
        if status:
            yield from _of_site(status)


class Probe:
    """Whether the store answers in time. A silent one must not make the scrape itself time out."""

    def __init__(self) -> None:
        self._answer: Future[bool] | None = None
        self._turn = threading.Lock()

    def __call__(self, store: Store) -> bool:
        with self._turn:  # One question at a time, however many are waiting for it.
            if self._answer is None or self._answer.done():
                answer = self._answer = Future()
                threading.Thread(target=lambda: answer.set_result(_store_answers(store)), daemon=True).start()
            answer = self._answer
        try:
            return answer.result(PROBE_SECONDS)
        except TimeoutError:
            return False


def _is_storing(counters: Counters) -> bool:
    return {Trouble.NOT_STORING, Trouble.BACKLOG_FULL}.isdisjoint(counters.troubles())


def _store_answers(store: Store) -> bool:
    try:
        with store.reading() as db:
            verdicts.latest(db, 0)  # It reads no row, but waits if the log is locked.
            state.read(db)
    except StoreError:
        return False
    return True


def _of_workers(counters: Counters) -> Iterator[Metric]:
    for name, meaning, labels, keys in (
        ("messages", "Messages by way in and action.", ["way_in", "action"], MESSAGES),
        ("verdicts", "Messages by verdict and reason.", ["verdict", "reason"], VERDICTS),
    ):
        family = CounterMetricFamily(f"hamguard_{name}", meaning, labels=labels)
        for key in keys:
            family.add_metric(key, counters.total(key))
        yield family
    for name, meaning, parts in (
        ("message_bytes", "The size of all messages.", ["bytes"]),
        ("unlogged_verdicts", "Verdicts that will never be stored.", ["overflowed", "refused"]),
        ("worker_starts", "Workers started, replacements included.", ["starts"]),
    ):
        yield CounterMetricFamily(f"hamguard_{name}", meaning, sum(map(counters.total, parts)))
    yield _gauge("verdicts_waiting", "Verdicts in memory that wait for the store.", counters.total("waiting"))
    buckets = zip(map(floatToGoString, BUCKETS), accumulate(map(counters.total, BUCKETS)), strict=True)
    meaning = "Time from a whole message to its verdict."
    yield HistogramMetricFamily("hamguard_verdict_seconds", meaning, list(buckets), counters.total("seconds"))


def _of_site(status: Status) -> Iterator[Metric]:
    yield _gauge("budget_ratio", "The false-positive budget.", status.max_fpr)
    yield _gauges("labels", "Labelled messages.", "label", status.labels)
    yield _gauges("review_waiting", "Messages that wait for review.", "queue", status.review)
    codes = dict.fromkeys((concern.code for concern in status.warnings), 1)
    yield _gauges("warning", "The warnings of hamguard status.", "code", codes)
    if calibration := status.calibration:
        yield _gauge("bound_ratio", "The false-positive bound that the data supports.", calibration.bound)
    for name, rate in ("false_positive", status.false_positives), ("catch", status.caught):
        if rate:
            estimates = {"low": rate.low, "point": rate.rate, "high": rate.high}
            yield _gauges(f"{name}_ratio", "The observed rate and its 95% interval.", "estimate", estimates)
    if run := status.last_retrain:
        yield _gauge("retrain_timestamp_seconds", "When the last retrain began.", run.started_at.timestamp())


def _gauge(name: str, meaning: str, value: float) -> Metric:
    return GaugeMetricFamily(f"hamguard_{name}", meaning, value)


def _gauges(name: str, meaning: str, label: str, values: Mapping[str, float]) -> Metric:
    family = GaugeMetricFamily(f"hamguard_{name}", meaning, labels=[label])
    for key, value in values.items():
        family.add_metric([key], value)
    return family
