"""The library's messages name its keywords. At the command line they name the flags instead."""

import re

_SHARED = "buckets by columns cuts encoding features impossible local method positive score"
_KEYWORD = re.compile(rf"(?<=\s)({_SHARED.replace(' ', '|')})=(?:'([\w-]+)'|(?=[\s.,;]|$))")


def with_flags(message: str) -> str:
    """Spell `keyword=` and `keyword='value'` as they are typed.

    >>> with_flags("Use method='pooled', or leave local= out. 'by=3' is no condition.")
    "Use --method pooled, or leave --local out. 'by=3' is no condition."
    """
    return _KEYWORD.sub(lambda found: " ".join(filter(None, [f"--{found[1]}", found[2]])), message)
