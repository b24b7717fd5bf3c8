"""Treats targets as sets of features, to find what one lacks and the smallest that meets some needs."""

from collections.abc import Collection, Iterator
from itertools import product

from tosa_mx.checker.codes import Code
from tosa_mx.checker.needs import DRAFT, NO_LEVEL, Need
from tosa_mx.ir import Attribute, TargetEnvironment
from tosa_mx.spec import DRAFT_EXTENSIONS, EXTENSION_PROFILES, EXTENSIONS, LEGACY_MX, PROFILES, Target
from tosa_mx.support.diagnostics import plural
from tosa_mx.support.errors import Problem, UsageError

Features = frozenset[str]

# The combinations of level, version and profiles, smallest first. A bounded level matters most, then the
# released version, and then having few profiles.
_BASES = [
    frozenset([*level, *version, *profiles])
    for level, version, profiles in product(
        ([], [NO_LEVEL]), ([], [DRAFT]), ([], *([profile] for profile in PROFILES), PROFILES)
    )
]


def declared_target(attribute: Attribute) -> Target:
    """Return the target that a module's `tosa.target_env` states."""
    if not isinstance(attribute, TargetEnvironment):
        raise Problem(Code.INVALID_TARGET, "tosa.target_env must be a #tosa.target_env<...>")
    try:
        return Target(
            spec_version=attribute.spec_version,
            level=attribute.level,
            profiles=attribute.profiles,
            extensions=attribute.extensions,
        )
    except UsageError as error:
        raise Problem(Code.INVALID_TARGET, f"tosa.target_env has an {error}") from None


def overridden(declared: Target, given: Target) -> Target:
    """Return `declared`, with each part that `given` sets replaced.

    Giving profiles also drops the declared extensions.
    """
    names_features = given.profiles is not None or given.extensions is not None
    return Target(
        spec_version=given.spec_version or declared.spec_version,
        level=given.level or declared.level,
        profiles=declared.profiles if given.profiles is None else given.profiles,
        extensions=given.extensions if names_features else declared.extensions,
    )


def stated_features(target: Target) -> Features:
    switches = {target.spec_version, target.level} & {DRAFT, NO_LEVEL}
    return frozenset([*map(str, switches), *(target.profiles or ()), *(target.extensions or ())])


def allowed_features(target: Target) -> Features:
    """Return the features that a target allows. A part that it leaves unset allows everything."""
    free: list[str] = []
    if target.spec_version is None:
        free.append(DRAFT)
    if target.level is None:
        free.append(NO_LEVEL)
    if target.profiles is None:
        free += PROFILES if target.extensions is not None else PROFILES + EXTENSIONS
    return stated_features(target) | frozenset(free)


def as_target(features: Features) -> Target:
    return Target(
        spec_version=DRAFT if DRAFT in features else "1.0",
        level=NO_LEVEL if NO_LEVEL in features else "8k",
        profiles=features & set(PROFILES),
        extensions=features & set(EXTENSIONS),
    )


def prerequisites(extension: str, features: Features) -> Iterator[str]:
    """Yield each feature that `extension` requires and `features` lacks."""
    if extension in DRAFT_EXTENSIONS and DRAFT not in features:
        yield DRAFT
    profiles = EXTENSION_PROFILES.get(extension)
    if profiles and features.isdisjoint(profiles):
        yield profiles[0]


def inconsistencies(target: Target) -> dict[str, list[str]]:
    """Return each feature that the target lacks, with those of its extensions that require it."""
    allowed, lacking = allowed_features(target), dict[str, list[str]]()
    for extension in target.extensions or ():
        for feature in prerequisites(extension, allowed):
            lacking.setdefault(feature, []).append(extension)
    return lacking


def missing(need: Need, features: Features) -> Features:
    """Return the fewest features that must be added to meet a need.

    The legacy `mxfp` extension can meet a need, but it is never suggested.
    """
    gaps = [option - features for option in need.options if LEGACY_MX not in option - features]
    return min((gap.union(*(prerequisites(name, features | gap) for name in gap)) for gap in gaps), key=len)


def smallest(needs: Collection[Need], stated: Features = frozenset()) -> Features:
    """Return the smallest consistent set of features that includes `stated` and meets every need."""
    for base in _BASES:
        features = stated | base
        if features.isdisjoint(PROFILES):
            continue
        added = frozenset().union(*(missing(need, features) for need in needs))
        whole = features | added
        if added <= set(EXTENSIONS) and not any(list(prerequisites(name, whole)) for name in whole):
            return whole
    raise AssertionError("the widest target meets every need")


def describe(features: Features) -> str:
    extensions = sorted(features & set(EXTENSIONS))
    parts = [f"{plural('extension', len(extensions))} {', '.join(extensions)}"] if extensions else []
    parts += [f"profile {profile}" for profile in PROFILES if profile in features]
    parts += [
        f"{kind} {name}" for kind, name in (("version", DRAFT), ("level", NO_LEVEL)) if name in features
    ]
    return " and ".join(parts)


def code_for(lacking: Features) -> Code:
    if not lacking.isdisjoint(EXTENSIONS):
        return Code.MISSING_EXTENSION
    return Code.SPEC_VERSION if lacking.isdisjoint(PROFILES) else Code.MISSING_PROFILE
