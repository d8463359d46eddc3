"""Validates the settings that are read from a user's JSON or YAML."""

from pydantic import BaseModel, ConfigDict, ValidationError


class Schema(BaseModel):
    """The base class of immutable settings, for which a misspelt key or a NaN is an error."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


def explain(error: ValidationError) -> str:
    """Return the first few faults of a validation error on one line, each with its key."""
    faults = error.errors()[:5]
    return "; ".join(f"{'.'.join(map(str, f['loc'])) or 'top level'}: {f['msg']}" for f in faults)
