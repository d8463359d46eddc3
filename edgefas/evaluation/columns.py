"""How results are laid out, in the terminal and in the report."""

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
    """Each rate's key and title."""
    kinds = sorted({name for result in results for name in result.rates} - set(_TITLES))
    return {name: name.replace("apcer:", "APCER ", 1) for name in kinds} | _TITLES
