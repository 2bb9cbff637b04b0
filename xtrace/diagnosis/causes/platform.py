"""The user's framework and hardware, as far as a remedy depends on them."""

from __future__ import annotations

import re

from xtrace.diagnosis.causes.op_profile import OpProfile
from xtrace.diagnosis.checks.framework import JAX, PYTORCH, framework

_WIDE_MATRIX_UNIT = re.compile(r"TPU ?v?[67]")
_BEFORE_AMPERE = re.compile(r"\b(GTX|Tesla|Quadro|TITAN|[KMPV]\d{1,3}|T4|RTX 20\d\d)\b")
_AMPERE_OR_ADA = re.compile(r"\b(A\d{1,4}G?|L\d{1,2}S?|RTX [34]0\d\d|Ada)\b")


def worded(profile: OpProfile, plain: str = "", *, jax: str = "", pytorch: str = "") -> str:
    """`plain` names no call, and serves every framework that has no wording of its own."""
    return {JAX: jax, PYTORCH: pytorch}.get(framework(profile.view)) or plain


def model(profile: OpProfile) -> str:
    """Such as `TPU v6 Lite`. Empty for a dump."""
    return next((core.summary.device.model for core in profile.view.cores), "")


def matrix_unit(profile: OpProfile) -> int:
    """The width of a TPU's. Where the model is unknown, a divisor of every width."""
    return 256 if _WIDE_MATRIX_UNIT.match(model(profile)) else 128


def is_amd(profile: OpProfile) -> bool:
    return any(word in model(profile) for word in ("AMD", "Instinct", "Radeon"))


def is_before_ampere(profile: OpProfile) -> bool:
    return bool(_BEFORE_AMPERE.search(model(profile)))


def is_before_hopper(profile: OpProfile) -> bool:
    return is_before_ampere(profile) or bool(_AMPERE_OR_ADA.search(model(profile)))
