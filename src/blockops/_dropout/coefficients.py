"""The numbers by which the dropout family multiplies and shifts."""

from typing import Any

from .._arguments import as_tuple, finite, flag, show

Coefficients = tuple[float, float, float]

# The limit of SELU at minus infinity: minus its scale times its alpha (Klambauer et al., 2017).
SELU_SATURATION = -1.0507009873554804934193349852946 * 1.6732632423543772848170429916717


def keep_scale(p: float, scale: Any) -> float:
    return 1 / (1 - p) if (scale is True or flag("scale", scale)) and p < 1 else 1.0


def alpha_coefficients(p: float, coefficients: Any) -> Coefficients:
    """(a, b, dropped): as given, or else those that keep mean 0 and variance 1."""
    if coefficients is None:
        if p == 1:
            return 0.0, 0.0, 0.0
        a = ((1 - p) * (1 + p * SELU_SATURATION**2)) ** -0.5
        # A shift of -0 leaves every value as it is, so p = 0 copies.
        return a, -a * p * SELU_SATURATION if p else -0.0, SELU_SATURATION
    numbers = as_tuple(coefficients)
    if len(numbers) != 3:
        raise ValueError(f"coefficients must be (a, b, dropped), got {show(coefficients)}")
    a, b, dropped = (finite("each of coefficients", number) for number in numbers)
    return a, b, dropped
