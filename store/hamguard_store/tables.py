"""The schema. Every change here needs a migration, and a test holds the two equal."""

from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    Column,
    Double,
    ForeignKey,
    ForeignKeyConstraint,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    false,
    text,
)

from hamguard_store.columns import MailName, MailText, Moment, Serial, SortedJson

metadata = MetaData(
    naming_convention={
        "ix": "ix_%(table_name)s_%(column_0_name)s",
        "uq": "uq_%(table_name)s_%(column_0_name)s",
        "fk": "fk_%(table_name)s_%(column_0_name)s",
        "pk": "pk_%(table_name)s",
    }
)

# One row. Nodes poll it to learn that something changed. The revisions are counted here and not by
# sequences, because the row's lock makes them commit in order.
site = Table(
    "site",
    metadata,
    Column("id", Integer, primary_key=True, autoincrement=False),
    Column("epoch", Text, nullable=False),  # new whenever the revisions may have run backwards
    Column("label_revision", BigInteger, nullable=False),
    Column("rule_revision", BigInteger, nullable=False),
    Column("contact_revision", BigInteger, nullable=False),
    Column("live_model", Integer),
    Column("max_fpr", Double),
    Column("max_fpr_setting", Double),  # the settings file's budget when max_fpr overrode it
    Column("retrain_request", Text),
    Column("contact_removals", BigInteger, nullable=False, server_default="0"),
    Column("link_key", Text, nullable=False, server_default=""),  # signs the links in digests
)

# A row for each change, so that mail is held to the budget that it was judged under.
budgets = Table(
    "budgets",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("domain", Text, nullable=False),  # empty for the site
    Column("since", Moment, nullable=False),
    Column("max_fpr", Double),  # null: a domain has the site's, and the site's is not known
)

# SQLite uses a partial index only for a query that has its very condition.
LABELLED = text("label IS NOT NULL")

# A message as it arrived. The columns that say what was decided are those of its foremost copy.
verdicts = Table(
    "verdicts",
    metadata,
    Column("seq", Serial, primary_key=True),
    Column("id", Text, nullable=False, unique=True),
    Column("at", Moment, nullable=False),
    Column("digest", Text, nullable=False, index=True),
    Column("way_in", Text, nullable=False),
    Column("queue_id", MailName, nullable=False),
    Column("client_address", MailName, nullable=False),
    Column("helo", MailName, nullable=False),
    Column("envelope_sender", MailName, nullable=False),
    Column("sender", MailName, nullable=False),
    Column("authenticated", Boolean, nullable=False),
    Column("subject", MailText, nullable=False),
    Column("message_id", MailText, nullable=False),
    Column("action", Text, nullable=False),
    Column("reason", Text, nullable=False),
    Column("detail", MailText, nullable=False),
    Column("spam", Boolean),  # null if the message was not judged
    Column("score", Double, nullable=False),
    Column("raw_score", Double),
    Column("model", Integer),
    Column("shadow", Boolean, nullable=False),
    Column("rival_spam", Boolean),  # what another filter's headers said
    # Its search terms. Their index, verdict_search, differs by database and is only in the migration.
    Column("terms", Text, nullable=False),
    Column("ruled", Boolean, nullable=False, server_default=false()),  # spam by policy, not by the model
    Column("login", MailName, nullable=False, server_default=""),  # of a user's own mail
    Column("sender_name", MailText, nullable=False, server_default=""),
    Index("ix_verdicts_at", "at", "spam"),
)

# A message as one mailbox got it. The columns from `place` on sum up its moves and its labels.
copies = Table(
    "copies",
    metadata,
    Column("seq", Serial, ForeignKey("verdicts.seq", ondelete="CASCADE"), primary_key=True),
    Column("position", Integer, primary_key=True),
    Column("at", Moment, nullable=False),  # the verdict's, so that counting reads only an index
    Column("recipient", MailName, nullable=False, index=True),  # in lower case, without its extension
    Column("mailbox", MailName, nullable=False, index=True),  # where that leads, with the domain in ASCII
    Column("domain", MailName, nullable=False),  # the recipient's, in ASCII
    Column("action", Text, nullable=False),
    Column("reason", Text, nullable=False),
    Column("spam", Boolean),  # null if it was not judged
    Column("shadow", Boolean, nullable=False),
    Column("ruled", Boolean, nullable=False),
    Column("score", Double, nullable=False),
    Column("detail", MailText, nullable=False),  # empty if it is the verdict's
    Column("tally", Integer),  # a Tally; null if no figure counts it
    Column("grounds", JSON(none_as_null=True)),  # null if they are the verdict's
    Column("retried", Boolean, nullable=False),  # a later attempt at the message stands for it
    Column("place", Text),  # "inbox" or "junk", as far as is known; null if nobody took it
    Column("label", Text),
    Column("rescued", Boolean, nullable=False),
    Column("answered_in", Text),
    Column("audit_odds", Double),  # the sample's, if this copy's label answers the audit
    Index("ix_copies_at", "at", "tally", "domain"),
    Index("ix_copies_domain", "domain", "at", "tally"),
    Index("ix_copies_label", "at", sqlite_where=LABELLED, postgresql_where=LABELLED),
    Index("ix_copies_domain_label", "domain", "at", sqlite_where=LABELLED, postgresql_where=LABELLED),
    sqlite_with_rowid=False,
)

# Each time that hamguard moved a copy in its mailbox.
moves = Table(
    "moves",
    metadata,
    Column("id", Serial, primary_key=True),
    Column("seq", Serial, nullable=False),
    Column("position", Integer, nullable=False),
    Column("at", Moment, nullable=False),
    Column("actor", MailName, nullable=False),  # empty if it is not known
    Column("deed", Text, nullable=False),
    Column("folder", MailText, nullable=False),  # where a recall took it from
    ForeignKeyConstraint(["seq", "position"], ["copies.seq", "copies.position"], ondelete="CASCADE"),
    Index("ix_moves_seq", "seq", "position"),
)

# Apart from the verdicts, so that searching and counting those reads little.
verdict_features = Table(
    "verdict_features",
    metadata,
    Column("seq", Serial, ForeignKey("verdicts.seq", ondelete="CASCADE"), primary_key=True),
    Column("feature_version", Integer, nullable=False),
    Column("features", LargeBinary, nullable=False),
    Column("signals", JSON, nullable=False, server_default="{}"),  # by name, as they were at delivery
    Column("meaning", LargeBinary),  # null unless an encoder has read the message
    Column("grounds", JSON),  # what the verdict rested on; null before schema 0004
)

# A message that is labelled or drawn for audit. The columns from `label` on sum up its label events.
samples = Table(
    "samples",
    metadata,
    Column("id", Serial, primary_key=True),
    Column("digest", Text, unique=True),  # null once erased
    Column("stored_at", Moment, nullable=False),
    Column("arrived_at", Moment, nullable=False),
    Column("verdict_id", Text),
    Column("client_address", MailName, nullable=False),
    Column("helo", MailName, nullable=False),
    Column("sender", MailName, nullable=False),
    Column("authenticated", Boolean, nullable=False),
    Column("subject", MailText, nullable=False),
    Column("judged_spam", Boolean),  # the verdict given before any label was known
    Column("raw_score", Double),  # before any label was known; at delivery if `model` is set
    Column("model", Integer),
    Column("audit", Boolean, nullable=False),
    # How many times likelier it was to be drawn for audit than mail that was delivered.
    Column("audit_odds", Double, nullable=False, server_default="1"),
    # Had it been junked, it might never have been labelled.
    Column("hideable", Boolean, nullable=False, server_default=false()),
    Column("overruled", Boolean, nullable=False, server_default=false()),  # junked by a near copy's report
    Column("suspicion", Double),
    Column("label", Text),
    Column("labelled_at", Moment),
    Column("fair", Boolean, nullable=False, default=False),
    Column("confirmed", Boolean, nullable=False, default=False),
    Column("disputed", Boolean, nullable=False, default=False),
    Column("reported", Boolean, nullable=False, default=False),
    Column("answered_in", Text),  # "audit" or "digest", if somebody who was asked has labelled it
    # By domain, the label that its near copies follow; "" is every domain. Null if that is `label` alone.
    Column("reach", JSON(none_as_null=True)),
    Column("revision", BigInteger, nullable=False, default=0, index=True),
    Index("ix_samples_audit", "audit", "stored_at"),
    Index("ix_samples_label", "label", "fair"),
    sqlite_autoincrement=True,  # models name samples by id, so an id is never used twice
)

# A sample outlives its verdict, and an imported one has none, so it keeps its own recipients.
sample_recipients = Table(
    "sample_recipients",
    metadata,
    Column("sample", Serial, ForeignKey("samples.id", ondelete="CASCADE"), primary_key=True),
    Column("position", Integer, primary_key=True),
    Column("recipient", MailName, nullable=False, index=True),
    sqlite_with_rowid=False,
)

sample_contents = Table(
    "sample_contents",
    metadata,
    Column("id", Serial, ForeignKey("samples.id", ondelete="CASCADE"), primary_key=True),
    Column("feature_version", Integer, nullable=False),
    Column("features", LargeBinary, nullable=False),
    Column("signals", JSON, nullable=False, server_default="{}"),  # by name, as they were at delivery
    Column("meaning", LargeBinary),  # null unless an encoder has read the message
    Column("message", LargeBinary),  # zlib; null if reported by id or past its retention
)

labels = Table(
    "labels",
    metadata,
    Column("id", Serial, primary_key=True),
    Column("sample", Serial, ForeignKey("samples.id", ondelete="CASCADE"), nullable=False, index=True),
    Column("at", Moment, nullable=False),
    Column("reporter", MailName, nullable=False),
    Column("channel", Text, nullable=False),
    Column("label", Text),  # null withdraws the reporter's earlier label
    Column("fair", Boolean, nullable=False),
    Column("reported", Boolean, nullable=False),  # given while a model was live
    Column("correction", Boolean, nullable=False),  # it contradicts the filter, and enough such are held
    Column("held", Boolean, nullable=False, index=True),
    # Whose copies it is about: an address, a login, @ and a domain, or empty for all.
    Column("scope", MailName, nullable=False, server_default=""),
    Index("ix_labels_reporter", "reporter", "correction", "at"),
)

models = Table(
    "models",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("created_at", Moment, nullable=False),
    Column("feature_version", Integer, nullable=False),
    Column("label_revision", BigInteger, nullable=False),  # it trained on the labels up to here
    Column("reason", Text, nullable=False),  # why it was promoted, or was not
    Column("promoted_at", Moment),
    Column("replaced", Integer),
    Column("report", JSON, nullable=False),
    Column("checksum", Text, nullable=False),
    Column("data", LargeBinary, nullable=False),
    sqlite_autoincrement=True,
)

retrains = Table(
    "retrains",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("started_at", Moment, nullable=False),
    Column("finished_at", Moment),
    Column("cause", Text, nullable=False),
    Column("label_revision", BigInteger, nullable=False),
    Column("step", Text, nullable=False),
    Column("progress", Double, nullable=False),
    Column("model", Integer),
    Column("error", MailText),
)

leases = Table(
    "leases",
    metadata,
    Column("name", Text, primary_key=True),
    Column("holder", Text, nullable=False),
    Column("expires_at", Moment, nullable=False),
)

# When each kind of mail that hamguard sends last went out, and when old data was last expired.
schedules = Table(
    "schedules",
    metadata,
    Column("name", Text, primary_key=True),
    Column("ran_at", Moment, nullable=False),
)

digests = Table(
    "digests",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("recipient", MailName, nullable=False, index=True),
    Column("made_at", Moment, nullable=False),
    Column("expires_at", Moment, nullable=False),
    Column("sent", Boolean, nullable=False),
    Column("verdicts", JSON, nullable=False),  # their ids, the most doubtful first
    sqlite_autoincrement=True,  # links name digests by id
)

# What users have chosen on their page.
preferences = Table(
    "preferences",
    metadata,
    Column("owner", MailName, primary_key=True),
    Column("digests", Boolean, nullable=False),
    Column("language", Text, nullable=False),  # empty for the site's
)

rules = Table(
    "rules",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("created_at", Moment, nullable=False),
    Column("kind", Text, nullable=False),
    Column("sender", MailText, nullable=False),
    Column("recipient", MailText, nullable=False),  # a user, @ and a domain, or empty for the whole site
    Column("conditions", SortedJson, nullable=False, server_default="{}"),
    Index("ix_rules_sender", "sender", "recipient", "conditions", unique=True),
    sqlite_autoincrement=True,
)

tokens = Table(
    "tokens",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("name", Text, nullable=False),
    Column("role", Text, nullable=False),
    Column("hash", Text, nullable=False, unique=True),
    Column("created_at", Moment, nullable=False),
    Column("domain", Text, nullable=False, server_default=""),  # for the role "domain"
    sqlite_autoincrement=True,
)

sessions = Table(
    "sessions",
    metadata,
    Column("hash", Text, primary_key=True),
    Column("token", Integer, ForeignKey("tokens.id", ondelete="CASCADE"), nullable=False),
    Column("expires_at", Moment, nullable=False),
)

# Hashes of what workers know of users: what they sent and to whom, and what their opinions add up to.
contacts = Table(
    "contacts",
    metadata,
    Column("key", BigInteger, primary_key=True, autoincrement=False),
    Column("owner", MailName, nullable=False, index=True),
    Column("expires_at", Moment, nullable=False),
    Column("revision", BigInteger, nullable=False, index=True),
)

# What a label said of a sender, for one user. It may outlive that label's sample.
opinions = Table(
    "opinions",
    metadata,
    Column("id", Serial, primary_key=True),
    Column("owner", MailName, nullable=False, index=True),
    Column("domain", MailName, nullable=False),  # the owner's
    Column("kind", Text, nullable=False),
    Column("sender", MailName, nullable=False),  # an address, or a forwarder's domain
    Column("verified", Boolean, nullable=False),
    Column("label", Text, nullable=False),
    Column("expires_at", Moment, nullable=False),
    Column("sample", Serial, index=True),  # this and the two below name the label, where it is known
    Column("reporter", MailName, nullable=False),
    Column("channel", Text, nullable=False),
    Index("ix_opinions_sender", "sender", "domain"),
)

# What each login has sent lately. One row, so that counting a message is one read and one write.
accounts = Table(
    "accounts",
    metadata,
    Column("name", MailName, primary_key=True),
    Column("domain", MailName, nullable=False),  # empty if the name has none
    Column("sent_at", Moment, nullable=False),
    Column("minutes", JSON, nullable=False),  # of the last hour: the minute since 1970, and its recipients
    Column("recent", JSON, nullable=False),  # its last messages, each a Sending
    Column("flagged_at", Moment),
    Column("why", MailText, nullable=False),
    Column("paused", Boolean, nullable=False),
    Column("told", Boolean, nullable=False),  # an administrator has been mailed about the flag
)

# Junk that an alias would have forwarded to another site. This is its only copy.
withheld = Table(
    "withheld",
    metadata,
    Column("verdict_id", Text, primary_key=True),
    Column("recipient", MailName, primary_key=True),
    Column("at", Moment, nullable=False, index=True),
    Column("sender", MailName, nullable=False),
    Column("targets", JSON, nullable=False),  # where a release sends it
    Column("released", Boolean, nullable=False),
    Column("message", LargeBinary, nullable=False),  # zlib
)

# The accounts that folder sync has read, and the trees of Maildirs that hold them.
mailboxes = Table(
    "mailboxes",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("location", MailText, nullable=False, unique=True),
    Column("synced_at", Moment),  # null until the first sync has run to its end
    Column("problem", MailText),
)

# Answers about an account's folders, and how much of it has been downloaded today.
mailbox_notes = Table(
    "mailbox_notes",
    metadata,
    Column("mailbox", Integer, ForeignKey("mailboxes.id", ondelete="CASCADE"), primary_key=True),
    Column("topic", MailText, primary_key=True),
    Column("text", MailText, nullable=False),
    Column("at", Moment),
)

mailbox_copies = Table(
    "mailbox_copies",
    metadata,
    Column("mailbox", Integer, ForeignKey("mailboxes.id", ondelete="CASCADE"), primary_key=True),
    Column("place", Text, primary_key=True),  # a hash of the folder and the UID or file name
    Column("fingerprint", Text, nullable=False),
    Column("size", BigInteger, nullable=False),
    Column("flagged", Boolean, nullable=False),
    Column("judged", Boolean, nullable=False),
    Column("junk", Boolean, nullable=False),
    Column("keyword", Text),
    Column("deed", Text),
    Column("read_at", Moment),
    Column("label", Text),
    Column("digest", Text),
    Column("unreadable", Boolean, nullable=False),
    Column("gone_at", Moment),
)
