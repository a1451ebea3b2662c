from datetime import UTC, datetime, timedelta
from threading import Event

from hamguard_milter.server.keeper import Chore, new_scheduler
from hamguard_store import StoreError


def test_a_job_that_is_late_is_still_run():
    scheduler, ran = new_scheduler(), Event()
    scheduler.add_job(ran.set, "interval", hours=1, next_run_time=datetime.now(UTC) - timedelta(minutes=5))
    scheduler.start()
    assert ran.wait(60)
    scheduler.shutdown()


def test_a_chore_that_keeps_failing_is_logged_once(caplog):
    def fail():
        raise StoreError("it is down")

    chore = Chore("reach the store", fail)
    for _ in range(3):
        chore.run()
    assert caplog.messages == ["Could not reach the store: it is down"]
