"""`federation.toml`: the terms of a stored federation, and where its parties are."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

from msgspec import Meta, Struct

from fedsec.accounting import Budget
from fedsec.codec import PathLike
from fedsec.errors import FormatError
from fedsec.runtime.toml_files import load_toml, save_toml
from fedsec.secagg import Roster, Threat

FILE_NAME = "federation.toml"
_FORMAT, _VERSION = "fedsec federation", 1

PublicKey = Annotated[str, Meta(pattern="^[0-9a-fA-F]{64}$")]


class LocalParty(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """A party whose files are on this machine. Paths are relative to the configuration."""

    data: str
    encoding: str = "utf-8-sig"
    ledger: str
    identity: str
    key: PublicKey


class Configuration(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """What `federation.toml` holds. Paths are relative to its folder."""

    schema: str = "schema.toml"
    transcripts: str = "transcripts"
    budget: Budget
    threat: Threat = Threat()
    parties: dict[str, LocalParty]

    @classmethod
    def load(cls, path: PathLike) -> Configuration:
        """Read the file at `path`, or the one in that folder."""
        return load_toml(locate(path), cls, format=_FORMAT, version=_VERSION)

    def save(self, path: PathLike) -> None:
        """Write the file at `path`."""
        save_toml(Path(path), self, format=_FORMAT, version=_VERSION)

    def roster(self) -> Roster:
        """The parties' names and keys, in the order of their names."""
        names = tuple(sorted(self.parties))
        return Roster(names, tuple(bytes.fromhex(self.parties[name].key) for name in names))


def locate(path: PathLike) -> Path:
    """The configuration file that `path` names, or that the folder `path` holds."""
    file = Path(path, FILE_NAME) if Path(path).is_dir() else Path(path)
    if not file.exists():
        raise FormatError(
            f"There is no {file}. Run `fedsec init` in the folder that holds the parties' files."
        )
    return file
