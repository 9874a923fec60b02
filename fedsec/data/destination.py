"""Writing a file so that a failure leaves any earlier one whole."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from fedsec.codec import PathLike
from fedsec.errors import FormatError


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """A scratch path of the same name, which takes the place of `path` if the block succeeds."""
    target = Path(path)
    try:
        with tempfile.TemporaryDirectory(dir=target.parent) as folder:
            scratch = Path(folder, target.name)
            yield scratch
            scratch.replace(target)
    except OSError as error:
        raise FormatError(f"Cannot write {target}: {error.strerror}. Check the path.") from None
