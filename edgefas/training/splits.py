"""Chooses the training and validation samples, also where a class has only one recording."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from edgefas.data.samples import LIVE, Sample, with_splits

log = logging.getLogger(__name__)
_HELD_OUT = 4
"""The last one of this many parts of a recording is held out."""


def training_samples(samples: Sequence[Sample]) -> list[Sample]:
    """Give every sample a split, and drop the test split.

    Whole subjects are held out where that is possible. A class that is left with no validation
    samples gives the end of each of its subjects, with a warning.

    Args:
        samples: The labelled data, with each recording's frames in order.

    Returns:
        The samples for training and for validation, in the same order.

    Raises:
        InputError: A subject or a file is in two splits.
    """
    usable = [sample for sample in with_splits(samples) if sample.split in ("train", "val")]
    validated = {sample.label == LIVE for sample in usable if sample.split == "val"}
    rows_of_subject = defaultdict(list)
    for row, sample in enumerate(usable):
        if (sample.label == LIVE) not in validated:
            rows_of_subject[sample.label, sample.source, sample.subject].append(row)
    held = [
        row
        for rows in rows_of_subject.values()
        for row in rows[len(rows) - len(rows) // _HELD_OUT :]
    ]
    for row in held:
        usable[row] = replace(usable[row], split="val")
    if held:
        log.warning(
            "No whole subject can be held out for %s, so the last quarter of the frames is. The "
            "figures will look better than they are. Record more people and attacks.",
            " and ".join(sorted({usable[row].label for row in held})),
        )
    return usable
