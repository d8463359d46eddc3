"""Keeps our dependencies from sending usage reports to their makers."""

import os
import sys

# Each library reads its switch once, when it is imported. Child processes inherit them.
_SWITCHES = {
    "ORT_DISABLE_TELEMETRY": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "RAY_USAGE_STATS_ENABLED": "0",
}


def turn_off_telemetry() -> None:
    """Switch off the reports of ONNX Runtime, the Hugging Face client and Ray in this process.

    A switch that the user has set is left alone. A library that the program imported before
    edgefas has read its switch already, so it is told directly.
    """
    unset = {name: value for name, value in _SWITCHES.items() if not os.environ.get(name)}
    os.environ.update(unset)
    if "ORT_DISABLE_TELEMETRY" in unset and (runtime := sys.modules.get("onnxruntime")):
        runtime.disable_telemetry_events()
    if "HF_HUB_DISABLE_TELEMETRY" in unset and (
        hub := sys.modules.get("huggingface_hub.constants")
    ):
        vars(hub)["HF_HUB_DISABLE_TELEMETRY"] = True
