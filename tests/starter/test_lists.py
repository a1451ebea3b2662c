from starter.lists import Post, choose, label, parse

DIFF = "diff --git a/x.c b/x.c\n@@ -1 +1 @@"


def post(name: str, sender: str, subject: str, text: str = "", parent: str = "", more: str = "") -> Post:
    reply = f"In-Reply-To: <{parent}>\n" if parent else ""
    return parse(f"Message-ID: <{name}>\nFrom: {sender}\nSubject: {subject}\n{reply}{more}\n{text}".encode())


PATCH = post("patch", "ann@example.org", "[PATCH] Fix a leak", DIFF)
OFFER = post("offer", "rich@example.net", "Your funds", "Dear friend, claim them today.")


def test_a_patch_is_ham_and_an_ignored_stranger_off_the_subject_is_spam() -> None:
    assert label([PATCH, OFFER]) == ["ham", "spam"]


def test_a_newcomer_whom_a_member_answers_is_ham() -> None:
    question = post("question", "bob@example.org", "Which kernel?")
    answer = post("answer", "ann@example.org", "Re: Which one?", "The newest.", parent="question")
    assert label([PATCH, question, answer, OFFER]) == ["ham", "ham", "ham", "spam"]


def test_spammers_who_answer_each_other_are_still_spam() -> None:
    praise = post("praise", "shill@example.net", "Re: Your funds", "It works!", parent="offer")
    assert label([OFFER, praise]) == ["spam", "spam"]


def test_unsure_mail_gets_no_label() -> None:
    forged = post("forged", "ann@example.org", "Your mailbox is full")
    request = post("request", "bob@example.org", "unsubscribe")
    intruder = post("intruder", "eve@example.net", "Re: Fix a leak", "> linux kernel\nPills", parent="patch")
    assert label([PATCH, OFFER, forged, request, intruder])[2:] == [None, None, None]


def test_a_moderated_list_yields_no_spam() -> None:
    assert label([*[PATCH] * 300, OFFER])[-1] is None


def test_the_lists_own_tag_and_footer_are_not_subject_matter() -> None:
    assert not post("x", "eve@example.net", "[Nouveau] Hi", f"Hi\n{'_' * 47}\nLinux kernel list").jargon


def test_the_author_is_found_behind_the_lists_address() -> None:
    moved = post("x", "Ann via dev <dev@example.org>", "Hi", more="Reply-To: Ann <ann@example.org>\n")
    assert moved.sender == "ann@example.org"


def test_a_broken_encoding_is_still_read() -> None:
    assert post("x", "a@example.org", "=?nonsense?q?kernel?=").jargon == {"kernel"}


def test_ham_is_drawn_from_each_month_with_spam_and_discussion_comes_first() -> None:
    talk = post("talk", "bob@example.org", "Which kernel?")
    posts = [talk, OFFER, PATCH, talk, OFFER, PATCH]
    labels = ["ham", "spam", "ham", "ham", "spam", "ham"]
    months = ["2020-01", "2020-02", "2020-02", "2020-02", "2020-03", "2020-03"]
    assert choose(posts, labels, months, most=2) == [1, 3, 4, 5]
