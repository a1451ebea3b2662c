"""What one user or domain does stays theirs, and each figure counts what happened to a copy."""

import random

import pytest

from hamguard_learner.errors import HamguardError
from hamguard_milter.admin.budget import note_budgets, set_budget
from hamguard_milter.admin.messages.explain import explain_verdict
from hamguard_milter.admin.messages.labelling import Speaker, label_message
from hamguard_milter.admin.messages.recall import Wave, carry_out
from hamguard_milter.admin.messages.release import release
from hamguard_milter.admin.messages.search import find_verdict, find_verdicts
from hamguard_milter.admin.report.figures import Span, read_report
from hamguard_milter.admin.report.layout import Layout
from hamguard_milter.admin.sender_rules import add_rule, list_rules
from hamguard_milter.admin.status.domain import read_domain_status
from hamguard_milter.admin.status.summary import read_status
from hamguard_milter.envelope import Envelope
from hamguard_milter.feedback.consensus import Channel
from hamguard_milter.feedback.reporters import forget
from hamguard_milter.filter import verdict_log
from hamguard_store.queries.learning import samples
from tests.letters import letter
from tests.mail import make_message
from tests.milter.acts import deliver, folders, judge, later, relay, report, sample
from tests.milter.web.visitor import Visitor, words

ANN, BOB, ZED = "ann@north.example", "bob@north.example", "zed@south.example"
NORTH, SOUTH = (Speaker(name, Channel.DOMAIN, f"@{name}.example") for name in ("north", "south"))
HAM, SPAM = make_message("ham", 900), make_message("spam", 900)
VERIFIED = b"Authentication-Results: mx; dmarc=pass\r\n"
POLICY = {"authserv_id": "mx", "own_domains": ["north.example", "south.example"]}


@pytest.fixture
def site(trained, open_either):
    return open_either(policy=POLICY)


def fate(site, message, user):
    verdict = judge(site, message, recipients=(user,))
    return verdict.action, verdict.reason


def week(site, domain=""):
    return read_report(site, Span.of(site.store.now()), domain)


@pytest.mark.parametrize(
    ("message", "label", "actions"), [(SPAM, "ham", ("deliver", "junk")), (HAM, "spam", ("junk", "deliver"))]
)
def test_one_domains_label_decides_near_copies_for_it_alone(site, message, label, actions):
    label_message(site, relay(site, message, recipients=(ANN, ZED)).id, label, NORTH)
    near = message + b"P.S.\r\n"
    assert (fate(site, near, BOB)[0], fate(site, near, ZED)[0]) == actions
    assert fate(site, near, ZED)[1] == fate(site, message, ZED)[1] == "model"


def test_a_release_counts_once_and_for_its_own_domain(site):
    for n in 900, 901:
        release(site, relay(site, make_message("spam", n), recipients=(ANN, ZED)).id, NORTH)
    south = read_domain_status(site, "south.example")
    assert (south.rescued, south.found_good, south.warnings, south.budget_outcome) == (0, 0, (), "unknown")
    assert [read_status(site).rescued, week(site).rescued, week(site, "north.example").rescued] == [2, 2, 2]
    assert "north" not in Visitor(site).logged_in("s", "south.example").read(
        f"/messages/{sample(site, SPAM).verdict_id}"
    )


def test_a_look_alike_and_a_borrowed_name_count_only_against_the_domain_that_they_imitate(site, open_either):
    imitation = letter(sender="dana@n0rth.example")
    assert [fate(site, imitation, each)[1] == "policy" for each in (ANN, ZED)] == [True, False]
    related = open_either(policy=POLICY, domains={"south.example": {"related": ["north.example"]}})
    assert fate(related, imitation, ZED)[1] == "policy"
    deliver(site, letter(sender=f"Ann Holm <{ANN}>"), sender=ANN, login="ann", recipients=("x@far.example",))
    borrowed = letter(sender="Ann Holm <a@far.example>")
    assert [
        "HG_COLLEAGUE_NAME" in judge(site, borrowed, recipients=(each,)).tests for each in (BOB, ZED)
    ] == [True, False]


def test_a_release_to_one_recipient_is_no_rescue_and_no_trust_for_the_other(site):
    verdict = relay(site, VERIFIED + SPAM, recipients=(ANN, BOB))
    release(site, verdict.id, Speaker(), ANN)
    head = SPAM.partition(b"\r\n\r\n")[0]
    another = VERIFIED + head + b"\r\n\r\n" + make_message("spam", 901).partition(b"\r\n\r\n")[2]
    assert [fate(site, another, each)[1] for each in (ANN, BOB)] == ["correspondent", "model"]
    copies = find_verdict(site.store, verdict.id)[0].copies
    assert [(each.place, each.label, each.rescued) for each in copies] == [
        ("inbox", "ham", True),
        ("junk", None, False),
    ]
    label_message(site, verdict.id, None, Speaker())
    assert fate(site, another, ANN)[1] == "model"


@pytest.mark.parametrize("name", [ANN, "@North.example"])
def test_erasing_leaves_the_others_copies_and_nothing_of_the_user(trained, open_either, tmp_path, name):
    (tmp_path / "aliases").write_text(f"sales@north.example {ANN}\n")
    site = open_either(policy={"aliases": [tmp_path / "aliases"]})
    shared = relay(site, SPAM, recipients=(ANN, ZED))
    relay(site, make_message("spam", 901), recipients=("sales@north.example",))
    report(site, shared.id, "spam", ANN)
    add_rule(site.store, "block", "x.example", ANN)
    assert forget(site.store, name, erase_mail=True, aliases=site.options.alias_table).verdicts == 2
    assert [row.recipients for row in find_verdicts(site.store, "").verdicts] == [[ZED]]
    assert find_verdicts(site.store, ANN).verdicts == list_rules(site.store) == []
    if not site.settings.store.url:
        assert not [path for path in site.home.path.glob("*.db*") if b"@north.example" in path.read_bytes()]
    assert release(site, shared.id, Speaker()).copies == {ZED: "moved"}


@pytest.mark.parametrize("name", ["ann", ANN, "@north.example"])
def test_a_system_user_is_erased_under_their_login_and_their_address(trained, open_either, name):
    site = open_either(policy=POLICY | {"local_domains": ["north.example"]})
    for n, (user, login) in enumerate([(ANN, "ann"), ("ann@south.example", "ann@south.example")]):
        relay(site, message := make_message("spam", 900 + n), recipients=(user,))
        report(site, message, "spam", login, Channel.MOVE)
    gone = forget(site.store, name, erase_mail=True, aliases=site.options.alias_table)
    assert (gone.labels, gone.verdicts, gone.samples) == (1, 1, 1)
    assert [row.recipients for row in find_verdicts(site.store, "").verdicts] == [["ann@south.example"]]


@pytest.mark.parametrize(("first", "second"), [("it", "it@north.example"), ("it@north.example", "it")])
def test_an_import_is_not_forgotten_with_the_user_of_the_same_name(open_site, first, second):
    site = open_site(policy={"own_domains": ["north.example"]})
    report(site, HAM, "ham", "it", Channel.IMPORT)
    report(site, SPAM, "spam", "it@north.example", Channel.MOVE)
    withdrawn = [
        forget(site.store, each, aliases=site.options.alias_table) for each in (first, first, second)
    ]
    assert [each.labels for each in withdrawn] == [1, 0, 1]


def test_withdrawing_labels_deletes_the_mail_that_was_kept_only_for_them(site):
    for message, user in (HAM, ANN), (SPAM, ANN), (SPAM, ZED):
        report(site, message, "spam", user, Channel.MAILBOX)
    own, shared = sample(site, HAM), sample(site, SPAM)
    forget(site.store, ANN)
    with site.store.reading() as db:
        assert [bool(samples.message(db, each.id)) for each in (own, shared)] == [False, True]


def test_erasing_a_domain_leaves_others_the_mail_that_only_claims_to_be_from_it(site):
    verdict = relay(site, letter(sender=ANN), recipients=(ZED,))
    label_message(site, verdict.id, "spam", SOUTH)
    forget(site.store, "@north.example", erase_mail=True)
    assert (week(site, "south.example").messages, week(site, "south.example").missed) == (1, 1)


def test_a_user_who_wants_a_message_back_does_not_overrule_their_administrator_for_others(site):
    verdict = relay(site, HAM, recipients=(ANN,))
    label_message(site, verdict.id, "spam", NORTH)
    report(site, verdict.id, "ham", ANN)
    assert fate(site, HAM + b"P.S.", BOB) == ("junk", "reported")


def test_a_search_takes_either_spelling_of_a_domain_and_any_id_of_an_original(site):
    users = "eva@bücher.example", "eva@xn--bcher-kva.example"
    for n, user in enumerate(users):
        deliver(site, SPAM + b"%d" % n, recipients=(user,), queue_id=f"4XyZ{n}")
    message_id = find_verdicts(site.store, "4XyZ0").verdicts[0].message_id
    for query in *users, "bücher.example", "like:4XyZ0":
        assert len(find_verdicts(site.store, query).verdicts) == 2
    with pytest.raises(HamguardError, match="used for several messages"):
        find_verdicts(site.store, f"like:<{message_id}>")


def test_copies_that_fared_differently_are_listed_and_explained_apart(site):
    sender = relay(site, HAM, recipients=(ZED,)).id
    sender = find_verdict(site.store, sender)[0].sender
    add_rule(site.store, "allow", sender, "", {"subject": ["für"]})
    add_rule(site.store, "block", sender, ANN)
    verdict = relay(site, HAM + b"P.S.", recipients=(ANN, BOB))
    assert [(row.recipients, row.spam) for row in find_verdicts(site.store, verdict.id).verdicts] == [
        ([ANN], True),
        ([BOB], False),
    ]
    assert [row.recipients for row in find_verdicts(site.store, "", "spam").verdicts] == [[ANN]]
    assert find_verdicts(site.store, BOB, "spam").verdicts == []
    why = explain_verdict(site.store, site.pipeline(), verdict.id)
    assert (why.verdict, [each.recipient for each in why.apart]) == ("spam", [BOB])
    console = Visitor(site).logged_in()
    assert f"Sent to Junk for {ANN}. A rule blocks &#39;{sender}&#39; for this recipient." in console.read(
        f"/messages/{verdict.id}"
    )
    assert "subject für" in console.read("/rules", q="für")


def test_mail_is_found_under_an_alias_and_under_its_owner(trained, open_either, tmp_path):
    (tmp_path / "aliases").write_text(f"team@north.example {ANN}, {BOB}\n")
    site = open_either(policy={"aliases": [tmp_path / "aliases"]})
    deliver(site, SPAM, way_in="milter", recipients=("team@north.example",))
    found = (find_verdicts(site.store, each).verdicts for each in ("team@north.example", BOB))
    assert [row.mailboxes for (row,) in found] == [[ANN, BOB], [BOB]]


def test_a_message_that_was_deferred_twice_is_one_message(site):
    deferred = []
    for queue_id in "Q1", "Q2":
        envelope = Envelope("smtp", recipients=(ANN,), queue_id=queue_id)
        deferred.append(site.pipeline().classify_now(SPAM, envelope))
        entry = verdict_log.LogEntry(site.store.now(), envelope, deferred[-1], None, {ANN: "451 Later"})
        verdict_log.write(site.store, [entry], 0)
    last = relay(site, SPAM, recipients=(ANN,), queue_id="Q3")
    assert [row.id for row in find_verdicts(site.store, ANN).verdicts] == [last.id]
    assert [row.action for row in find_verdicts(site.store, "Q1").verdicts] == ["defer"]
    assert release(site, deferred[0].verdict.id, Speaker()).copies == {ANN: "moved"}
    assert (week(site).messages, week(site).rescued) == (1, 1)


def test_a_broken_budget_stays_so_when_it_is_raised_and_put_back(site):
    note_budgets(site.store, site.options)
    for n in range(900, 903):
        deliver(site, make_message("ham", n), recipients=(ANN,))
        report(site, deliver(site, make_message("spam", n), recipients=(ANN,)).id, "ham", ANN)
    for minutes, max_fpr in (1, 0.5), (2, site.options.max_fpr):
        set_budget(later(site, minutes=minutes).store, max_fpr, site.settings.policy)
    deliver(site := later(site, minutes=3), HAM + b"P.S.")
    assert read_status(site).budget_outcome == week(site).budget_outcome == "broken"


def test_a_budget_from_the_console_is_announced_and_ends_with_a_change_of_the_file(site, open_either):
    set_budget(site.store, 0.01, site.settings.policy)
    assert "policy.max_fpr is 0.2%" in Visitor(site).logged_in().read("/")
    note_budgets(site.store, open_either(policy={"max_fpr": 0.005}).options)
    assert read_status(site).max_fpr == 0.002


def test_next_to_no_labels_show_nothing_and_shadow_mode_junks_nothing(trained, open_either):
    site = open_either(feedback={"audit_rate": 1})
    deliver(site, HAM)
    assert "was kept" not in Layout.of(week(site)).as_text()
    report(site, deliver(site, SPAM).id, "spam", "admin", Channel.AUDIT)
    assert read_status(site).budget_outcome == "unknown"
    site = open_either(policy={"shadow": True})
    for n in range(901, 904):
        report(site, deliver(site, make_message("spam", n)).id, "ham")
    status = read_status(site)
    said = " ".join([*(each.message for each in status.warnings), Layout.of(week(site)).as_text()])
    assert (status.budget_outcome, status.rescued, status.found_good, "junked" in said) == (
        "broken",
        0,
        3,
        False,
    )


def test_one_mailing_to_many_is_one_observation(trained, open_site):
    site, staff = open_site(policy={"max_fpr": 0.01}), [f"u{n}@north.example" for n in range(40)]
    for n in range(900, 920):
        deliver(site, make_message("ham", n), recipients=staff)
    label_message(site, deliver(site, SPAM, recipients=staff).id, "ham", Speaker())
    status = read_status(site)
    assert (status.false_positives.count, status.false_positives.of, status.budget_outcome) == (
        40,
        840,
        "above",
    )


def test_an_audit_answer_is_no_rescue_and_overturns_none(trained, open_either):
    site = open_either(feedback={"audit_rate": 1})
    waiting, released = (relay(site, make_message("spam", n), recipients=(ANN,)) for n in (900, 901))
    console = Visitor(site).logged_in()

    def answer(n, label):
        key = sample(site, make_message("spam", n)).id
        return console.submit("/review/label", sample=key, label=label, queue="audit")

    assert f'action="/messages/{waiting.id}/release"' in answer(900, "ham").text
    assert (read_status(site).rescued, read_status(site).found_good) == (0, 1)
    release(site, released.id, NORTH)
    assert "It had been rescued from Junk, and that stands" in words(answer(901, "spam"))
    assert (read_status(site).rescued, read_status(site).review["disputed"]) == (1, 1)


def test_blocking_from_a_message_is_for_whom_one_says_never_on_a_forgery_and_can_be_undone(site):
    console = Visitor(site).logged_in()
    forged = deliver(site, letter(sender=BOB), recipients=(ANN,))
    assert "would block the real one" in words(console.submit(f"/messages/{forged.id}/rule", kind="block"))
    page = f"/messages/{deliver(site, letter(sender='info@xn--bcher-kva.example'), recipients=(ANN, ZED)).id}"
    assert "Choose for whom" in words(console.submit(f"{page}/rule", kind="block"))
    assert "Stop blocking" in words(console.submit(f"{page}/rule", kind="block", owner="@south.example"))
    (rule,) = list_rules(site.store)
    assert rule.recipient == "@south.example"
    north = Visitor(site).logged_in("n", "north.example")
    assert "Stop blocking" not in north.read(page)
    assert north.submit(f"{page}/rule", kind="block", owner="*").status_code == 400


@pytest.mark.parametrize("seed", range(3))
def test_nothing_that_one_domain_does_changes_anothers_copies_or_figures(site, seed):
    chance = random.Random(seed)
    mail = [make_message(label, n) for n in (900, 901) for label in ("ham", "spam")]
    ids = [relay(site, VERIFIED + each, recipients=(ANN, BOB, ZED)).id for each in mail]

    def of_south():
        figures = week(site, "south.example")
        copies = [find_verdict(site.store, each, SOUTH.scope)[0].copies for each in ids]
        fates = [fate(site, VERIFIED + each, ZED) for each in mail]
        return folders(site, ZED), copies, fates, figures.rescued, figures.missed, figures.budget_outcome

    before = of_south()
    for _ in range(12):
        one, label = chance.choice(ids), chance.choice(["ham", "spam", None])
        match chance.randrange(4):
            case 0:
                label_message(site, one, label, NORTH)
            case 1:
                report(site, one, label, chance.choice([ANN, BOB]))
            case 2:
                release(site, chance.choice(ids[1::2]), NORTH, chance.choice(["", ANN]))
            case 3:
                carry_out(site, Wave(one, undo=chance.random() < 0.5), NORTH)
        assert of_south() == before
