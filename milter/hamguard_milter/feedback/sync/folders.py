"""What a folder's name or special-use flag (RFC 6154) says about the mail in it."""

from collections.abc import Sequence
from enum import Enum, auto

from hamguard_milter.config import Sync


class Role(Enum):
    KEPT = auto()
    JUNK = auto()
    SKIPPED = auto()


def _names(*lines: str) -> frozenset[str]:
    return frozenset(name.casefold() for line in lines for name in line.split("|"))


_JUNK = _names(
    "Junk|Spam|Junk Mail|Junkmail|Junk Email|Junk E-mail|Junk-E-Mail|Bulk|Bulk Mail|Spamverdacht",
    "Courrier indésirable|Indésirables|Pourriel|Correo no deseado|Posta indesiderata|Lixo Eletrônico",
    "Ongewenste e-mail|Skräppost|Roskaposti|Wiadomości-śmieci|Спам|Нежелательная почта",
    "迷惑メール|垃圾邮件|垃圾郵件|스팸",
)
_SKIPPED = _names(
    "Trash|Bin|Deleted|Deleted Items|Deleted Messages|Expunged|Papierkorb|Gelöschte Elemente|Corbeille",
    "Gelöschte Objekte|Éléments supprimés|Papelera|Elementos eliminados|Cestino|Posta eliminata|Lixeira",
    "Itens Excluídos|Prullenbak|Verwijderde items|Papperskorg|Kosz|Корзина|Удаленные|ゴミ箱|已删除|휴지통",
    "Sent|Sent Items|Sent Mail|Sent Messages|sent-mail|Outbox|Unsent Messages|Gesendet|Gesendete Elemente",
    "Gesendete Objekte|Envoyés|Éléments envoyés|Enviados|Elementos enviados|Itens Enviados|Posta inviata",
    "Inviata|Verzonden|Verzonden items|Skickat|Wysłane|Отправленные|送信済み|已发送|보낸편지함",
    "Drafts|Draft|Templates|Entwürfe|Brouillons|Borradores|Bozze|Rascunhos|Concepten|Utkast|Черновики",
    "下書き|草稿箱|임시보관함|All Mail|Notes|Calendar|Contacts|Tasks|Journal|Quarantine",
)
_PREFIXES = _names("INBOX|[Gmail]|[Google Mail]")
# The last three only show mail that is in other folders, sent mail among it.
_SKIPPED_USES = {"\\trash", "\\sent", "\\drafts", "\\all", "\\flagged", "\\important"}


def role_by_use(flags: set[str]) -> Role | None:
    return Role.JUNK if "\\junk" in flags else Role.SKIPPED if flags & _SKIPPED_USES else None


def role_by_name(path: Sequence[str], settings: Sync, use: Role | None = None) -> Role:
    """The path is empty for the inbox. The settings decide first, then the special use, then the name."""
    parts = [part.casefold() for part in path]
    if parts and parts[0] in _PREFIXES:
        parts = parts[1:]
    lineage = {"/".join(parts[: n + 1]) for n in range(len(parts))}
    if lineage & _named(settings.skip_folders):
        return Role.SKIPPED
    name = "/".join(parts)
    if name in _named(settings.junk_folders):
        return Role.JUNK
    if use or name in _JUNK:
        return use or Role.JUNK
    # Junk/Maybe and Lists/Spam could hold either kind of mail.
    doubtful = set(parts) & (_SKIPPED | _JUNK) or lineage & _named(settings.junk_folders)
    return Role.SKIPPED if doubtful else Role.KEPT


def _named(names: Sequence[str]) -> set[str]:
    return {name.casefold().strip("/ ").removeprefix("inbox/") for name in names}
