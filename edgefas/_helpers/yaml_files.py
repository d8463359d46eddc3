"""Reads the YAML files that hold configs and recipes."""

from collections import Counter
from pathlib import Path
from typing import Any

import yaml

from edgefas._helpers import limits
from edgefas._helpers.files import read_text
from edgefas.errors import InputError
from edgefas.errors.redaction import looks_like_address


class _YamlLoader(yaml.SafeLoader):
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        """Build a mapping whose keys stay text, and refuse a key that appears twice.

        YAML would otherwise read cameras called `007` and `no` as a number and a boolean.
        """
        keys = [key for key, _ in node.value if isinstance(key, yaml.ScalarNode)]
        for key in (key for key in keys if looks_like_address(key.value)):
            # A camera's name goes into every event, so it must hold no password.
            raise InputError(
                f"Line {key.start_mark.line + 1} has an address where a name should be. Write "
                "`name: address`, with a space after the colon."
            )
        for name, count in Counter(key.value for key in keys).items():
            if count > 1:
                raise InputError(f"The file has {name!r} twice. Rename or remove one.")
        for key in keys:
            key.tag = self.DEFAULT_SCALAR_TAG
        return super().construct_mapping(node, deep)


def read_yaml(path: Path) -> dict[str, Any]:
    """Read a YAML file of settings.

    Args:
        path: The file, whose top level must be a mapping.

    Raises:
        InputError: The file is missing, too large or not such YAML, or a key is repeated or is a
            network address.
    """
    # The parser's errors are not chained, since they quote the file, which may hold passwords.
    try:
        settings = yaml.load(read_text(path, limits.SETTINGS_BYTES), _YamlLoader)
    except (yaml.YAMLError, ValueError) as error:
        mark = getattr(error, "problem_mark", None)
        raise InputError(
            f"{path}, line {mark.line + 1 if mark else 1}: not YAML. Indent with spaces, and put "
            "addresses and Windows paths in 'single quotes'."
        ) from None
    except RecursionError:
        raise InputError(f"{path} is nested too deeply. Check the path.") from None
    if not isinstance(settings, dict):
        raise InputError(f"{path} holds no settings. Write a `key: value` line for each.")
    return settings
