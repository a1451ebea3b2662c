import sys
from pathlib import Path

import pytest

from hamguard_learner.errors import HamguardError
from hamguard_learner.features.extractor import Extractor
from hamguard_learner.model.starter import Starter
from starter.build import MIN_SENDERS, build, main
from tests.mail import make_message

EACH = 60
LIST_HEADER = b"List-Id: <birds.example.org>\r\n"


def write_index(path: Path, messages: list[tuple[str, bytes]]) -> Path:
    for number, (_, raw) in enumerate(messages):
        path.with_name(f"{path.stem}-{number}.eml").write_bytes(raw)
    path.write_text("".join(f"{label} {path.stem}-{n}.eml\n" for n, (label, _) in enumerate(messages)))
    return path


def marked_spam(n: int) -> bytes:
    raw = make_message("spam", n) + b"bargain, from zorblat@quuxmail.test at https://frobnitz.test/\r\n"
    if n < MIN_SENDERS - 1:
        raw += b"xylograph\r\n"
    if n >= EACH // 2:
        raw = b"From: prolific@deals.test\r\n" + raw.replace(b"From:", b"X-From:") + b"sesquipedal\r\n"
    return raw


@pytest.fixture(scope="module")
def indexes(tmp_path_factory: pytest.TempPathFactory) -> list[Path]:
    folder = tmp_path_factory.mktemp("sources")
    direct = [("ham", make_message("ham", n)) for n in range(EACH)]
    direct += [("spam", marked_spam(n)) for n in range(EACH)]
    posts = [
        (label, LIST_HEADER + make_message(label, n) + b"ornithology\r\n")
        for label in ("ham", "spam")
        for n in range(EACH, 2 * EACH)
    ]
    return [write_index(folder / "direct.index", direct), write_index(folder / "list.index", posts)]


@pytest.fixture(scope="module")
def starter(indexes: list[Path]) -> Starter:
    return build(indexes)


def weights_by_name(starter: Starter, raw: bytes) -> dict[str, float]:
    return {name: starter.words.weights[index] for index, name in Extractor().names(raw).items()}


@pytest.mark.parametrize("label", ["ham", "spam"])
def test_it_separates_new_mail_like_that_which_it_learned(starter: Starter, label: str) -> None:
    scores = [starter.score(Extractor().features(make_message(label, n))) for n in range(1000, 1020)]
    assert {score > 0 for score in scores} == {label == "spam"}


def test_a_word_of_many_senders_has_weight_and_one_of_few_has_none(starter: Starter) -> None:
    weights = weights_by_name(starter, marked_spam(0))
    assert weights['word "bargain"'] > 0
    assert weights['word "xylograph"'] == 0


def test_one_sender_cannot_make_a_word_common(starter: Starter) -> None:
    assert weights_by_name(starter, marked_spam(EACH - 1))['word "sesquipedal"'] == 0


def test_addresses_and_hosts_have_no_weight_however_common(starter: Starter) -> None:
    weights = weights_by_name(starter, marked_spam(0))
    in_text = ['word "zorblat"', 'word "quuxmail"', 'text "quux"', 'word "frobnitz"', "link to frobnitz.test"]
    in_headers = [
        name for name in weights if name.startswith(("from ", "sender word", "From text", "To text"))
    ]
    assert in_headers
    assert [name for name in in_text + in_headers if weights[name]] == []


def test_the_footer_of_a_list_has_no_weight(starter: Starter) -> None:
    assert weights_by_name(starter, make_message("ham", 0) + b"ornithology")['word "ornithology"'] == 0


def test_the_command_writes_the_same_weights_again(
    starter: Starter, indexes: list[Path], tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    monkeypatch.setattr(sys, "argv", ["build", str(tmp_path / "out"), *map(str, indexes)])
    main()
    assert (tmp_path / "out").read_bytes() == starter.to_bytes()


@pytest.mark.parametrize(
    ("labels", "problem"), [(["ham"], "both ham and spam"), (["ham", "spam"], "Give more mail")]
)
def test_too_little_mail_is_refused(tmp_path: Path, labels: list[str], problem: str) -> None:
    index = write_index(tmp_path / "few.index", [(label, make_message(label, 0)) for label in labels])
    with pytest.raises(HamguardError, match=problem):
        build([index])


def test_a_missing_message_stops_the_build(tmp_path: Path) -> None:
    (tmp_path / "gone.index").write_text("ham gone.eml\n")
    with pytest.raises(HamguardError, match=r"gone\.eml"):
        build([tmp_path / "gone.index"])
