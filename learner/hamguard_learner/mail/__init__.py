"""From the bytes of a message to its features and the few facts that the service needs."""

from hamguard_learner.mail.message import Mail, attached_messages, name_features, read_mail
from hamguard_learner.mail.origin import Origin

__all__ = ["Mail", "Origin", "attached_messages", "name_features", "read_mail"]
