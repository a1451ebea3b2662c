"""Small ways to build a message and to ask what was read in it."""

import numpy as np

from hamguard_learner.features.extractor import Extractor

HEADER = (
    b"From: Ada Berg <ada@example.org>\nTo: bram@example.com\nSubject: A note\n"
    b"Date: Mon, 04 Mar 2024 08:00:00 +0000\nMessage-ID: <1@example.org>\n"
)


def message(body, content_type="text/plain; charset=utf-8", extra=b""):
    body = body.encode() if isinstance(body, str) else body
    return HEADER + extra + f"Content-Type: {content_type}\n\n".encode() + body


def page(html):
    return message(html, "text/html; charset=utf-8")


def multipart(parts, subtype="mixed"):
    body = b"".join(b"--cut\n" + part + b"\n" for part in parts) + b"--cut--\n"
    return message(body, f"multipart/{subtype}; boundary=cut")


def names(raw, *origin, **settings):
    return set(Extractor(**settings).names(raw, *origin).values())


def words(raw):
    return {name[6:-1] for name in names(raw) if name.startswith('word "')}


def indices(raw, *origin):
    return Extractor().features(raw, *origin).indices.tolist()


def likeness(one, other):
    return np.mean(Extractor().features(one).sketch == Extractor().features(other).sketch)


class Learned:
    """Naive Bayes on binary features: enough to tell whether the features carry the signal."""

    def __init__(self, ham, spam):
        counts = [
            np.bincount(np.concatenate([indices(r) for r in side]), minlength=1 << 20) for side in (ham, spam)
        ]
        self.weights = np.log((counts[1] + 1) / (counts[0] + 1))

    def is_spam(self, raw):
        return self.weights[indices(raw)].sum() > 0
