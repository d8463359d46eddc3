"""Lays out the columns of error rates, for the terminal and for the report.

`edgefas.evaluation.metrics` defines the rates and spells out their names.
"""

from edgefas.evaluation.metrics import Result

_TITLES = {
    "apcer": "APCER",
    "bpcer": "BPCER",
    "acer": "ACER",
    "hter": "HTER",
    "eer": "EER",
    "auc": "AUC",
    "rejected_live": "Live rejected",
    "rejected_attacks": "Attacks rejected",
    "live_called_live": "Live called live",
    "attacks_called_live": "Attacks called live",
}


def columns(results: list[Result]) -> dict[str, str]:
    """Map each rate's key to its title, with a column for each kind of attack in `results`."""
    kinds = sorted({name for result in results for name in result.rates} - set(_TITLES))
    return {name: name.replace("apcer:", "APCER ", 1) for name in kinds} | _TITLES
