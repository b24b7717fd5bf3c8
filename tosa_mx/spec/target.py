"""What an implementation supports: a version, a level, profiles and extensions."""

from collections.abc import Iterable
from dataclasses import dataclass

from tosa_mx.spec.tables import table
from tosa_mx.support.diagnostics import quoted
from tosa_mx.support.errors import UsageError

VERSIONS = ("1.0", "1.1.draft")
LEVELS = ("8k", "none")
PROFILES: tuple[str, ...] = tuple(table("operators")["profiles"])
LEGACY_MX = "mxfp"  # MLIR's single extension that enables all the deprecated MX operators
# Each extension, with the profiles that can carry it.
EXTENSION_PROFILES: dict[str, list[str]] = table("operators")["extensions"] | {LEGACY_MX: ["pro_fp"]}
EXTENSIONS: tuple[str, ...] = tuple(EXTENSION_PROFILES)
DRAFT_EXTENSIONS = frozenset([*table("operators")["draft_extensions"], LEGACY_MX])

# A newer draft adds `fn` to these names. We keep and print the ones that tosa-opt 2026.11 reads.
_RENAMED_EXTENSIONS = {
    f"{name}fn": name for name in ("fp8e4m3", "mx_fp4e2m1", "mx_fp6e2m3", "mx_fp6e3m2", "mx_fp8e4m3")
}
# It also gives each new operator an extension. Here version 1.1.draft alone allows those operators.
_OPERATOR_EXTENSIONS = ("argmin", "avgpool2d_v2", "matmul_t", "maxpool2d_v2")


@dataclass(frozen=True, init=False)
class Target:
    """What a model is checked against.

    A part that is None is unrestricted, except that giving `profiles` turns off every extension that is
    not listed.

    Args:
        spec_version: "1.0" or "1.1.draft".
        level: "8k" or "none".
        profiles: Some of "pro_int" and "pro_fp".
        extensions: By MLIR's names, such as "mx_common", or the specification's, such as "EXT-MX-COMMON".
            A newer draft's "mx_fp4e2m1fn" is kept as "mx_fp4e2m1", and its "matmul_t" is dropped.
    """

    spec_version: str | None
    level: str | None
    profiles: tuple[str, ...] | None
    extensions: tuple[str, ...] | None

    def __init__(
        self,
        *,
        spec_version: str | None = None,
        level: str | None = None,
        profiles: Iterable[str] | None = None,
        extensions: Iterable[str] | None = None,
    ) -> None:
        vars(self).update(
            spec_version=None if spec_version is None else _known(spec_version, VERSIONS, "version"),
            level=None if level is None else _known(level, LEVELS, "level"),
            profiles=None if profiles is None else _all_known(_listed(profiles), PROFILES, "profile"),
            extensions=None
            if extensions is None
            else _all_known(in_released_spelling(_listed(extensions)), EXTENSIONS, "extension"),
        )

    def __str__(self) -> str:
        """Return the target as command-line flags."""
        parts = {"spec-version": self.spec_version, "level": self.level}
        for flag, names in (("profiles", self.profiles), ("extensions", self.extensions)):
            parts[flag] = ",".join(names or ())
        return " ".join(f"--{flag} {value}" for flag, value in parts.items() if value)


def in_released_spelling(extensions: Iterable[str]) -> tuple[str, ...]:
    """Return the extensions as tosa-opt 2026.11 reads them. An unknown name is left as it is."""
    spelled = []
    for word in extensions:
        name = _RENAMED_EXTENSIONS.get(_normalised(word), _normalised(word))
        if name not in _OPERATOR_EXTENSIONS:
            spelled.append(name if name in EXTENSIONS else word)
    return tuple(spelled)


def _normalised(word: str) -> str:
    return str(word).strip().lower().replace("-", "_").removeprefix("ext_")


def _known(word: str, choices: tuple[str, ...], what: str) -> str:
    name = _normalised(word)
    if name not in choices:
        raise UsageError(f"unknown {what} {quoted(str(word))}; choose from {', '.join(choices)}")
    return name


def _listed(words: Iterable[str]) -> Iterable[str]:
    return words if isinstance(words, Iterable) and not isinstance(words, str) else str(words).split(",")


def _all_known(words: Iterable[str], choices: tuple[str, ...], what: str) -> tuple[str, ...]:
    return tuple(sorted({_known(word, choices, what) for word in words if word}))
