"""The secret of a blind analysis, and the hidden numbers that follow from it."""

import hmac
import re
import secrets
from pathlib import Path

from lensplit.errors import InputError
from lensplit.formats.atomic import atomic_path

OFFSET_RANGE = 2.0  # in stated sigmas (Gruen et al. 2018, section V.4)
FACTOR_RANGE = 0.2  # about one (DES & SPT 2019, section V)


def create_secret(path: Path) -> None:
    """Write a fresh secret that only its owner can read. An existing file is never replaced."""
    if path.exists():
        raise InputError(
            f"{path} already exists, and runs blinded with it would be lost; choose another name."
        )
    with atomic_path(path) as scratch:
        scratch.touch(0o600)
        scratch.write_text(secrets.token_hex(32) + "\n", encoding="ascii")


class Secret:
    """Each hidden number is a keyed hash of its name, so that none tells anything of another.

    Stored chains depend on these definitions, which must not change between releases.
    """

    def __init__(self, path: Path, identifier: str | None = None) -> None:
        """Read the key. ``identifier`` is that of a stored run, whose numbers are then given."""
        if not path.is_file():
            raise InputError(
                f"There is no blinding secret {path.absolute()}. Restore it, or for a new analysis "
                f"make one with `lensplit blind init {path}`."
            )
        self._key = path.read_bytes().strip()
        if not re.fullmatch(rb"[0-9a-f]{64}", self._key):
            raise InputError(f"{path} is not a secret from `lensplit blind init`; restore it.")
        # The runs of 0.1 and 0.2, marked "id", left the stated sigma out of the hash.
        self._scheme = "id" if str(identifier).startswith("id-") else "id2"
        if identifier not in (None, self.identifier):
            raise InputError(
                f"This run was blinded with another secret than {path}; give that one."
            )

    def _digest(self, label: str) -> bytes:
        return hmac.digest(self._key, label.encode(), "sha256")

    def _uniform(self, label: str) -> float:
        """Return a number between -1 and 1."""
        return int.from_bytes(self._digest(label)[:6]) / 2**47 - 1

    @property
    def identifier(self) -> str:
        """A public name that tells this secret from others."""
        return f"{self._scheme}-{self._digest('identifier')[:8].hex()}"

    def _within(self, label: str, sigma: float) -> float:
        """Draw anew for each sigma: two multiples of one number would give it away."""
        label += f" {float(sigma)!r}" * (self._scheme != "id")
        return OFFSET_RANGE * sigma * self._uniform(label)

    def offset(self, parameter: str, sigma: float) -> float:
        """Return what is added to the true value of a parameter."""
        return self._within(f"offset {parameter}", sigma)

    def shift(self, parameter: str, sigma: float) -> float:
        """Return the change of a parameter whose effect is added to the data."""
        return self._within(f"shift {parameter}", sigma)

    def factor(self, statistic: str) -> float:
        """Return what the data of a statistic is multiplied by."""
        return 1 + FACTOR_RANGE * self._uniform(f"factor {statistic}")
