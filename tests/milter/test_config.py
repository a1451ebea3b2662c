import re
from datetime import datetime
from zoneinfo import ZoneInfo

import pytest

from hamguard_learner.errors import HamguardError
from hamguard_milter.config import Address, Settings, load_settings
from hamguard_milter.config.cron import next_time
from hamguard_milter.home import Home


def load(tmp_path, text):
    (tmp_path / "hamguard.toml").write_bytes(text.encode())
    return load_settings(Home(tmp_path))


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ("[policy]\nmax_frp = 0.01", "policy.max_frp: no such setting. Did you mean policy.max_fpr?"),
        ("max_fpr = 0.01", "Did you mean policy.max_fpr?"),
        ("[retrain]\nshadow = true", "Did you mean policy.shadow?"),
        ("[Polcy]\nshadow = true", "Did you mean policy?"),
        ("[policy]\nmax_fpr = 5", "policy.max_fpr: Input should be less than"),
        ("[policy]\nmax_fpr = 1e-320", "policy.max_fpr"),
        ("[policy]\nmax_fpr = nan", "policy.max_fpr"),
        ("[policy]\nreject_fpr = 0.01", "reject_fpr must be lower than max_fpr"),
        ("[listen]\nsmtp = 'localhost'", "listen.smtp: 'localhost' is not HOST:PORT"),
        ("[relay]\nurl = 'http://x'", "relay.url"),
        ("[retrain]\ncron = '0 3 * * fri-mon'", "split a range that passes Sunday"),
        ("[digest]\ncron = '0 3 31 2 *'", "digest.cron: bad day-of-month"),
        ("[report]\ncron = '0 3 */31 * 1#2'", "never comes"),
        ("[report]\ncron = '0 0 3 * * *'", "write five fields"),
        ("[retrain]\ncron = 'daily'", "retrain.cron"),
        ("required_score = 4", "change the budget: policy.max_fpr"),
        ("[policy\n", "line 1"),
        ("[store]\nlabel_days = 999999", "store.label_days: Input should be less than"),
        ("[retrain]\nevery_hours = 1e9", "retrain.every_hours: Input should be less than"),
        ("[limits]\nmessage_bytes = 999999999999999", "limits.message_bytes: Input should be less than"),
    ],
)
def test_a_mistake_is_named_with_its_cure(tmp_path, text, advice):
    with pytest.raises(HamguardError, match=re.escape(advice)):
        load(tmp_path, text)


@pytest.mark.parametrize(
    ("cron", "days"),
    [
        ("@daily", [2, 3, 4, 5, 6]),
        ("@Weekly", [6, 13, 20, 27, 3]),
        ("0 3 * * sun-thu", [2, 3, 6, 7, 8]),
        ("0 3 * * FRI-sun,1,wed", [2, 4, 5, 6, 7]),
        ("0 3 * * mon-fri", [2, 3, 4, 7, 8]),
        ("0 3 * * 0", [6, 13]),
        ("0 3 * * 7", [6, 13]),
        ("0 3 2,15 * sun", [2, 6, 13, 15, 20]),
    ],
)
def test_a_schedule_is_read_as_cron_would(tmp_path, cron, days):
    settings = load(tmp_path, f"[retrain]\ncron = '{cron}'")
    times = [datetime(2030, 1, 1, 12).astimezone()]
    for _ in days:
        times.append(next_time(settings.retrain.cron, times[-1]))
    assert [each.astimezone().day for each in times[1:]] == days


@pytest.mark.parametrize(
    ("cron", "after", "fires"),
    [
        ("30 2 * * *", "03-31T01:00+01", "03-31T03:00+02"),
        ("30 2 * * *", "10-27T02:30+02", "10-28T02:30+01"),
        ("30 2 * * *", "10-27T02:10+01", "10-28T02:30+01"),
        ("30 * * * *", "10-27T02:30+02", "10-27T02:30+01"),
    ],
)
def test_a_fixed_time_comes_once_on_the_days_when_the_clocks_change(monkeypatch, cron, after, fires):
    monkeypatch.setattr("hamguard_milter.config.cron.get_localzone", lambda: ZoneInfo("Europe/Berlin"))
    after, fires = (datetime.fromisoformat(f"2030-{each}") for each in (after, fires))
    assert next_time(cron, after) == fires


def test_a_file_saved_on_windows_reads_the_same(tmp_path):
    assert load(tmp_path, "\ufeff[policy]\r\n\r\nmax_fpr = 0.01\r\n").policy.max_fpr == 0.01


def test_the_environment_overrides_one_setting_and_keeps_the_rest(tmp_path, monkeypatch):
    monkeypatch.setenv("HAMGUARD_POLICY__SHADOW", "true")
    policy = load(tmp_path, "[policy]\nshadow = false\nmax_fpr = 0.01").policy
    assert (policy.shadow, policy.max_fpr) == (True, 0.01)


@pytest.mark.parametrize(
    ("name", "value", "advice"),
    [("POLCY__SHADOW", "true", "Did you mean policy?"), ("LISTEN__NETWORKS", "10.0.0.0/8", "list as JSON")],
)
def test_a_mistake_in_a_variable_is_named_with_its_cure(tmp_path, monkeypatch, name, value, advice):
    monkeypatch.setenv(f"HAMGUARD_{name}", value)
    with pytest.raises(HamguardError, match=re.escape(advice)):
        load(tmp_path, "")


def test_listeners_default_to_loopback():
    assert Address.parse("10025") == Address.parse(":10025") == ("127.0.0.1", 10025)
    assert Address.parse("[::1]:25") == ("::1", 25)
    assert all(network.is_loopback for network in Settings().listen.networks)
