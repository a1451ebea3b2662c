"""What a check can be given."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from hamguard_milter.live.options import Options
from hamguard_milter.live.senders import Senders

if TYPE_CHECKING:
    from hamguard_milter.filter.ledger import Ledger


@dataclass(frozen=True)
class Facilities:
    options: Options
    senders: Callable[[], Senders]
    keys: Path
    ledger: "Ledger | None" = None
    """None where mail is only scored."""
