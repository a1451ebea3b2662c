import pytest

from hamguard_learner.mail.old_filter import unwrapped
from tests.learner.messages import indices, message

NOTE = message("See you at noon.")


def with_subject(subject):
    return NOTE.replace(b"A note", subject.encode())


@pytest.mark.parametrize(
    "tag",
    ["***SPAM***", "*****SPAM*****", "[SPAM]", "{Spam?}", "[Possible Spam] (7.3)", "SPAM:", "[Junk][SPAM]"],
)
def test_a_tag_before_the_subject_changes_no_feature(tag):
    assert indices(with_subject(f"{tag} A note")) == indices(NOTE)


@pytest.mark.parametrize(
    "tag", ["[SPAM]", "***SPAM***", "_SPAM_", "[PMX:####]", "[!!Mass Mail]", "{Disarmed}"]
)
@pytest.mark.parametrize("prefix", ["", "[EXTERNAL] ", "Re: [team] "])
def test_a_tag_after_another_prefix_goes_and_the_prefix_stays(prefix, tag):
    assert indices(with_subject(f"{prefix}{tag} A note")) == indices(with_subject(f"{prefix}A note"))


@pytest.mark.parametrize("start", ["[team]", "Re:", "Spam filters:"])
def test_other_beginnings_are_kept(start):
    assert indices(with_subject(f"{start} A note")) != indices(NOTE)


def test_a_message_that_only_mentions_the_wrapper_is_left_whole():
    mention = message("Look for x-spam-type=original in the source.")
    assert unwrapped(mention) is mention
