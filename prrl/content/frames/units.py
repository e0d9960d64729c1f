"""Quantities: numbers written with a unit, such as "120 sq km", "45%" or "$1,200"."""

import math
import re
from functools import cache
from typing import Any

import numpy as np

_QUANTITY = re.compile(
    r"(?P<prefix>[$€£¥] ?)?(?P<number>-?(?:\d{1,3}(?:,\d{3}){1,6}|\d{1,20})(?:\.\d{1,20})?)\s?"
    r"(?P<scale>(?:thousand|million|billion|trillion)\b)?\s?(?P<unit>[^\d\s(.,:-][^(]{0,24}?)?\s*(?:\(.*\))?"
)
_SCALES = {None: 1, "thousand": 1e3, "million": 1e6, "billion": 1e9, "trillion": 1e12}
_CONVERTIBLE = re.compile(r"[^\W\d]+(?:[ /][^\W\d]+){0,3}|°[CF]|%")  # no expression reaches pint's evaluator


def parse_quantity(text: str) -> tuple[float, str]:
    """Return the magnitude and the unit, or (NaN, "") if `text` is not a number with a unit.

    >>> parse_quantity("1,200 sq km (2020 est.)"), parse_quantity("$3.5 million"), parse_quantity("12")
    ((1200.0, 'sq km'), (3500000.0, '$'), (nan, ''))
    """
    if not (match := _QUANTITY.fullmatch(text)) or not (unit := match["prefix"] or match["unit"]):
        return math.nan, ""
    return float(match["number"].replace(",", "")) * _SCALES[match["scale"]], unit.strip()


def convert_quantity(magnitude: float, unit: str, target: str) -> float:
    """Return `magnitude` in the unit `target`, or NaN if the units are not convertible.

    >>> convert_quantity(1500, "g", "kg"), convert_quantity(3, "m", "kg")
    (1.5, nan)
    """
    if unit == target or not unit:
        return magnitude
    scale, offset = _find_conversion(unit, target)
    return float(f"{magnitude * scale + offset:.12g}")  # so that 1000 g equals 1 kg


@cache
def _find_conversion(unit: str, target: str) -> tuple[float, float]:
    names = [re.sub(r"(?<=m)[23]\b", lambda m: "²³"[m[0] == "3"], name) for name in (unit, target)]
    if all(_CONVERTIBLE.fullmatch(name.rstrip("²³")) for name in names):
        registry = _load_registry()
        try:
            with np.errstate(all="ignore"):
                zero, one, two = registry.Quantity(np.arange(3.0), names[0]).to(names[1]).magnitude.tolist()
            if math.isclose(two - one, one - zero, rel_tol=1e-6):  # not for logarithmic units such as dB
                return one - zero, zero
        except TypeError, ValueError, AttributeError:  # the base classes of pint's errors
            pass
    return math.nan, 0


@cache
def _load_registry() -> Any:
    import pint  # slow to import, and only needed if units differ

    return pint.UnitRegistry()
