"""The built-in rules for pleural effusion, and the quantities that they need."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Quantity:
    units: dict[str, float]
    """The factor that turns each unit into the first, which the rules assume."""
    usual: tuple[float, float] = (0, float("inf"))
    """Where a cohort's median lies. One outside it betrays another unit."""


_PROTEIN = Quantity({"g/dL": 1, "g/L": 0.1}, (0, 12))
_LD = Quantity({"U/L": 1, "IU/L": 1, "µkat/L": 60, "ukat/L": 60}, (40, float("inf")))
_SHARE = Quantity({"%": 1})
QUANTITIES = {
    "fluid_protein": _PROTEIN,
    "serum_protein": _PROTEIN,
    "fluid_ld": _LD,
    "serum_ld": _LD,
    "serum_ld_limit": _LD,
    "fluid_ada": Quantity(_LD.units, (3, float("inf"))),
    "fluid_lymphocytes": _SHARE,
    "fluid_neutrophils": _SHARE,
    "fluid_ph": Quantity({"": 1}, (6, 8.5)),
    "fluid_glucose": Quantity({"mg/dL": 1, "mmol/L": 18.016}, (20, float("inf"))),
}
CONSTANTS = {"serum_ld_limit": "250"}
"""The upper limit of normal for serum LD differs between laboratories."""

RULES = {
    "light": (
        "Light’s criteria",
        "not volume overload",
        "fluid_protein / serum_protein > 0.5 or fluid_ld / serum_ld > 0.6 "
        "or fluid_ld > 2 / 3 * serum_ld_limit",
    ),
    "ada": (
        "ADA rule",
        "tuberculosis",
        "fluid_ada > 50 and fluid_lymphocytes / fluid_neutrophils > 0.75",
    ),
    "complicated": (
        "Complicated-effusion rule",
        "bacterial",
        "at_least(2, fluid_ph < 7.2, fluid_glucose < 60, fluid_ld > 1000)",
    ),
}
"""For each name: its title, the classes that it calls unless told others, and its condition."""
