"""Seeded, made-up ham and spam: varied enough to be distinct, alike enough to be learned."""

import random
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime
from textwrap import fill

START = datetime(2024, 3, 4, 8, tzinfo=UTC)
NAMES = "Ada|Bram|Chiara|Dmitri|Esi|Farid|Greta|Hiro|Ines|Jonas|Kavya|Lars|Mina|Noor|Otto|Priya|Rui|Sana"
SURNAMES = "Abara|Berg|Costa|Duval|Eze|Fischer|Gupta|Holm|Ito|Jansen|Kaya|Lind|Moreau|Novak|Okafor"
EVERYDAY = (
    "today|tomorrow|soon|again|here|still|really|also|perhaps|now|finally|anyway|first|meanwhile|"
    "Monday|Tuesday|Wednesday|Thursday|Friday|tonight|later|already|simply|indeed"
)

WORDS = {
    "ham": {
        "opening": "I think we should|Could you|We agreed to|Remind me to|I will|The team wants to|Let us|"
        "It would help to|Someone has to|I forgot to|We might|Before lunch I can",
        "verb": "review|merge|discuss|reschedule|test|document|archive|update|proofread|measure|sketch|"
        "rebuild|compare|summarise|print|tidy",
        "quality": "quarterly|draft|failing|revised|shared|older|nightly|internal|second|unfinished|weekly|"
        "annotated|staging|regional",
        "thing": "agenda|patch|report|schedule|migration|minutes|diagram|benchmark|chapter|roadmap|rota|"
        "changelog|syllabus|floor plan|test suite|backup",
        "ending": "before the meeting|with the lab|after the release|for the workshop|in the wiki|"
        "during standup|when the build passes|at the library|on the branch|for our colleagues",
        "domain": "example.org|lab.example.org|example.edu|works.example|council.example|studio.example",
        "closing": "Thanks|Regards|Cheers|See you|Best",
    },
    "spam": {
        "opening": "Act now to|Click here to|Hurry and|You are selected to|Do not wait to|Call free to|"
        "Congratulations! Just|Last chance to|Register and|Winners can|Reply YES to|Pay nothing and",
        "verb": "claim|win|order|unlock|grab|collect|buy|redeem|earn|secure|receive|double|enjoy|cash in",
        "quality": "FREE|exclusive|guaranteed|cheap|amazing|discount|miracle|luxury|risk-free|instant|"
        "unlimited|secret|bonus|VIP",
        "thing": "prize|pills|jackpot|loan|watches|casino chips|fortune|gift card|bitcoin|refund|cruise|"
        "diploma|inheritance|mortgage|slimming tea|payout",
        "ending": "with no credit check!|at 90% off!|while stocks last!|for only $19!|with no obligation!|"
        "before this offer expires!|without a prescription!|and get rich!|- limited time!|100% satisfied!",
        "domain": "deals.test|prize-centre.test|megaoffers.test|lucky.invalid|bargain.invalid|promo.test",
        "closing": "Unsubscribe here|This is not spam|Your rewards team|Offer desk|To be removed reply STOP",
    },
}


def make_message(label, n):
    """The n-th ham or spam, with CRLF line ends. Dates rise with n."""
    rng = random.Random(f"{label} {n}")

    def one_of(choices):
        return rng.choice(choices.split("|"))

    def pick(kind):
        return one_of(WORDS[label][kind])

    def sentence():
        words = [pick("opening"), pick("verb"), "the", pick("quality"), pick("thing")]
        return " ".join([*words, one_of(EVERYDAY), pick("ending")]) + ("." if label == "ham" else "")

    name, surname, domain, reader = one_of(NAMES), one_of(SURNAMES), pick("domain"), one_of(NAMES)
    paragraphs = [
        fill(" ".join(sentence() for _ in range(rng.randint(2, 3))), 72) for _ in range(rng.randint(2, 3))
    ]
    if rng.random() < (0.2 if label == "ham" else 0.8):
        paragraphs.append(f"https://{domain}/{pick('verb').split()[0]}/{rng.randrange(10**6)}")
    lines = [
        f"Date: {format_datetime(START + timedelta(minutes=10 * n, seconds=rng.randrange(600)))}",
        f"From: {name} {surname} <{name.lower()}.{surname.lower()}@{domain}>",
        f"To: {reader.lower()}@example.com",
        f"Subject: {pick('verb').capitalize()} the {pick('quality')} {pick('thing')} {one_of(EVERYDAY)}",
        f"Message-ID: <{rng.getrandbits(64):016x}.{n}@{domain}>",
        "MIME-Version: 1.0",
        "Content-Type: text/plain; charset=utf-8",
        "",
        "\n\n".join([f"Hello {reader},", *paragraphs, f"{pick('closing')},\n{name}\n"]),
    ]
    return "\n".join(lines).replace("\n", "\r\n").encode()
