"""Labels footage by the words in its path, so that an attack is never taken for a live person."""

import logging
import os
from collections.abc import Collection, Iterable, Sequence
from functools import lru_cache
from pathlib import Path

from edgefas._helpers.labels import LIVE, Wording, label_named
from edgefas.data.samples import Sample
from edgefas.errors import InputError

log = logging.getLogger(__name__)
_MAX_LISTED = 10
_wording = lru_cache(maxsize=1024)(Wording.of)


def _attack_in(name: str, kinds: Collection[str]) -> str | None:
    return next((kind for kind in kinds if kind in name.casefold()), _wording(name).attack)


def _lies_among_attacks(source: Path, kinds: Collection[str]) -> bool:
    """Say whether the nearest folder above it that names a class names an attack.

    Those folders also have projects' names, so a name counts only if it says little else. For
    the working folder and those above it, which the user did not type, it must say nothing else.
    """
    for folder in source.parents:
        wording = _wording(folder.name)
        if wording.is_live:
            return False
        max_others = 0 if Path.cwd().is_relative_to(folder) else 1
        is_plain = wording.other_words <= max_others and not wording.is_topic
        if folder.name.casefold() in kinds or (wording.attack and is_plain):
            return True
    return False


def refuse_as_live(files: Iterable[Path]) -> None:
    """Refuse files that were about to be taken as live, although their paths name an attack.

    Args:
        files: Those files. If there are none, nothing happens.

    Raises:
        InputError: There are such files. The message names them.
    """
    if names := [str(file) for file in files]:
        more = [f"and {len(names) - _MAX_LISTED:,} more"] if len(names) > _MAX_LISTED else []
        raise InputError(
            "\n  ".join(
                [
                    "This footage would be taken as live, but its path speaks of an attack:",
                    *names[:_MAX_LISTED],
                    *more,
                ]
            )
            + "\nSort it into folders named by class, such as live/ and spoof/, and give the "
            "folder that holds those. If it is live, rename it or label it in a manifest."
        )


def read_footage(source: Path, files: Sequence[Path], attacks: Collection[str]) -> list[Sample]:
    """Label one file, or a folder with none below it, by its own name: an attack's, or else live.

    Args:
        source: The file or folder that the user named.
        files: Its images and videos.
        attacks: More kinds of attack to look for in names.

    Returns:
        A sample for each file.

    Raises:
        InputError: It would be live, but a file in it or a folder above it is named as an attack.
    """
    kinds = [label_named(attack) for attack in attacks]
    # A link's own name and its target's both count.
    places = Path(os.path.abspath(source)), source.resolve()  # noqa: PTH100
    names = [place.name if source.is_dir() else place.stem for place in places]
    label = next(filter(None, (_attack_in(name, kinds) for name in names)), LIVE)
    if label == LIVE:
        is_sorted = source.is_dir() and _wording(names[0]).is_live
        if not is_sorted and any(_lies_among_attacks(place, kinds) for place in places):
            refuse_as_live(files)
        refuse_as_live(
            file
            for file in files
            if _attack_in(file.stem, kinds)
            or (file.is_symlink() and _lies_among_attacks(file.resolve(), kinds))
        )
    elif _wording(names[0]).says_live:
        raise InputError(f"The name of {source} says both live and {label}. Rename it.")
    log.info("Taking the footage in %s as %s.", source, label)
    return [Sample(file, label, str(file), places[1].stem.casefold()) for file in files]
