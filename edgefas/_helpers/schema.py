"""The base of everything that is read from a user's JSON or YAML and validated."""

from pydantic import BaseModel, ConfigDict, ValidationError


class Schema(BaseModel):
    """Immutable; a misspelt key or a NaN is an error, never a silent default."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


def explain(error: ValidationError) -> str:
    """The first few faults on one line, each with its key."""
    faults = error.errors()[:5]
    return "; ".join(f"{'.'.join(map(str, f['loc'])) or 'top level'}: {f['msg']}" for f in faults)
