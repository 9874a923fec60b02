"""Sizes past which fedsec refuses at once, before it allocates anything."""

from fedsec.errors import LimitExceeded

MAX_PARTIES = 100_000
MAX_VECTOR_LENGTH = 2**26
MAX_QUERIES_PER_ROUND = 4096
MAX_REQUEST_BYTES = 2**26
MAX_COLUMNS = 20_000
MAX_CATEGORIES = 100_000
MAX_ROWS = 10**10
MAX_DOCUMENT_BYTES = 2**30


def check_limit(size: int, limit: int, what: str, fix: str) -> None:
    """Refuse a `size` past `limit`; `what` is a plural noun and `fix` an instruction."""
    if size > limit:
        raise LimitExceeded(f"{size:,} {what} are past the limit of {limit:,}. {fix}")
