"""Reads the public data sets, with a table of what their file names mean.

Their own box files are not read: faces are found as they are at inference.
"""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

from edgefas._helpers.files import read_text
from edgefas.data.samples import Sample, report_skipped, split_named
from edgefas.errors import InputError

Fields = dict[str, Any]
"""A pattern's named groups in lower case, and `root`, the folder where the match begins."""


@dataclass(frozen=True)
class Layout:
    """How one data set names its files. Each function is given the Fields of one file.

    Attributes:
        pattern: A regular expression for the end of a path without its suffix. It matches from the
            start of a folder's or a file's name.
        label: Gives the file's label.
        split: Gives its split, or None if the data set has no splits.
        subject: Gives its subject.
        turns: Gives the number of quarter turns anticlockwise that make it upright.
        is_crop: Whether the pictures show the face's box alone.
    """

    pattern: str
    label: Callable[[Fields], str]
    split: Callable[[Fields], str | None] = lambda f: split_named(f.get("split") or "")
    subject: Callable[[Fields], str] = lambda f: str(int(f["subject"]))
    turns: Callable[[Fields], int] = lambda f: 0
    is_crop: bool = False


def _by_kind(**kinds: str) -> Callable[[Fields], str]:
    """Make a function that gives the label whose pattern matches the group `kind`."""
    return lambda f: next((k for k, p in kinds.items() if re.fullmatch(p, f["kind"])), "spoof")


def _by_subject(**splits: set[int]) -> Callable[[Fields], str]:
    return lambda f: next((k for k, s in splits.items() if int(f["subject"]) in s), "test")


@lru_cache(maxsize=2)
def _celeba_types(root: Path, split: str) -> dict[str, int]:
    path = root / "metas" / "intra_test" / f"{split}_label.json"
    try:
        labels = json.loads(read_text(path)) if path.exists() else {}
        return {name.rpartition(".")[0].lower(): row[40] for name, row in labels.items()}
    except (ValueError, LookupError, AttributeError, TypeError) as error:
        raise InputError(f"{path} does not hold 44 numbers for each image.") from error


def _celeba_label(f: Fields) -> str:
    if f["kind"] == "live":
        return "live"
    # The list leaves out a tenth of the images; their kind is unknown.
    number = _celeba_types(f["root"], f["split"]).get(f["name"], 0)
    return _by_kind(print="[1-6]", replay="[7-9]", mask="10")({"kind": str(number)})


@lru_cache(maxsize=1)
def _suhifimask_splits(root: Path) -> dict[str, str | None]:
    splits = {}
    for name in ("train", "dev", "test"):
        for line in read_text(
            root / "protocol" / f"CASIA_SuHiFiMask@p3_image_{name}.txt"
        ).splitlines():
            for image in re.findall(r"data/[^.]+", line.lower().replace("\\", "/")):
                splits[image] = split_named(name)
    return splits


def _suhifimask_split(f: Fields) -> str | None:
    return _suhifimask_splits(f["root"]).get(f["name"], "unused")


_SUHIFIMASK = r"(?P<name>data/[^/]+/id_-?\d+/\d+_(?P<subject>\d+)_(?P<kind>\d))"
LAYOUTS = {
    "oulu-npu": Layout(
        r"[1-6]_[1-3]_(?P<subject>\d\d)_(?P<kind>[1-5])",
        _by_kind(live="1", print="[23]", replay="[45]"),
        _by_subject(train=set(range(1, 21)), val=set(range(21, 36))),
    ),
    "casia-fasd": Layout(
        r"(?P<split>train|test)_release/(?P<subject>\d+)/(?P<kind>[1-8]|hr_[1-4])",
        _by_kind(live="[12]|hr_1", print="[3-6]|hr_[23]", replay="[78]|hr_4"),
        subject=lambda f: f"{f['split']}-{int(f['subject'])}",  # Each split counts from 1.
    ),
    "replay-attack": Layout(
        r"(?<!enroll/)(?P<split>train|devel|test)/(real/|attack/\w+/)"
        r"(?P<kind>(attack_[a-z]+_)?)client(?P<subject>\d+)_\w+",
        _by_kind(live="", print="attack_print_", replay=".+"),
    ),
    "msu-mfsd": Layout(
        r"(real|attack)_client(?P<subject>\d+)_[a-z]+_sd_(?P<kind>\w*)scene01",
        _by_kind(live="", print="printed_photo_", replay=".+"),
        _by_subject(train={2, 3, 5, 6, 7, 8, 9, 11, 12, 21, 22, 34, 53, 54, 55}),
    ),
    "siw": Layout(
        r"(?P<split>train|test)/\w+/\d+/(?P<subject>\d+)-\d-(?P<kind>[1-3])-\d-\d(\.m)?",
        _by_kind(live="1", print="2", replay="3"),
    ),
    "rose-youtu": Layout(
        # The official split is by the folder, which need not equal the name's person field.
        r"(?P<subject>\d+)/(\d+_)?(?P<kind>g|[pvm][a-z])(_[^_/]+){6}",
        _by_kind(live="g", print="p.", replay="v.", mask="m."),
        _by_subject(train=set(range(2, 13))),
    ),
    "wmca": Layout(
        r"(?P<subject>\d{3})_\d\d_\d{3}_(?P<kind>\d_\d\d)",
        _by_kind(
            live="0_..",
            replay="4_..|3_(05|10|15)",
            print="3_..",
            mannequin="2_0[1-7]",
            mask="2_..|1_(02|13|14)",
            glasses="1_(0[14-7]|1[56])",
            makeup="5_..",
        ),
        is_crop=True,
    ),
    "hkbu-mars": Layout(
        r"(?P<kind>real|attack)/(?P<subject>\d+)/(?P<camera>\d+)_\d+_\d+",
        _by_kind(live="real", mask="attack"),
        turns=lambda f: {4: 3, 5: 1, 6: 1}.get(int(f["camera"]), 0),
    ),
    "suhifimask": Layout(_SUHIFIMASK, _by_kind(live="0"), is_crop=True),
    # DisE's protocol splits by image quality, so by design its people are in every split.
    "suhifimask-p3": Layout(
        _SUHIFIMASK,
        _by_kind(live="0"),
        _suhifimask_split,
        lambda f: f"{_suhifimask_split(f)}-{f['subject']}",
        is_crop=True,
    ),
    "celeba-spoof": Layout(
        r"(?P<name>data/(?P<split>train|test)/(?P<subject>\d+)/(?P<kind>live|spoof)/\d+)",
        _celeba_label,
    ),
    # Its official split shares people, so it is not used.
    "nuaa": Layout(
        r"(?P<kind>client|imposter)raw/(?P<subject>\d+)/[\d_]+",
        _by_kind(live="client", print="imposter"),
    ),
}


def read_layout(name: str, folder: Path, files: list[Path]) -> list[Sample]:
    """Label a public data set's files by their names.

    Args:
        name: The data set's key in LAYOUTS.
        folder: The folder that holds it, for messages.
        files: Its images and videos. Those with other names are skipped and reported.

    Raises:
        InputError: No file is named as in that data set, or one of its lists cannot be read.
    """
    layout = LAYOUTS[name]
    pattern = re.compile(f"/(?:{layout.pattern})$", re.IGNORECASE)
    samples, strays = [], []
    for path in files:
        whole = path.absolute().with_suffix("").as_posix()
        if not (match := pattern.search(whole)):
            strays.append(f"{path}: not a name that {name} trains or tests on.")
            continue
        fields: Fields = {key: (text or "").lower() for key, text in match.groupdict().items()}
        fields["root"] = Path(whole[: match.start() + 1])
        samples.append(
            Sample(
                path,
                layout.label(fields),
                layout.subject(fields),
                name,
                layout.split(fields),
                is_crop=layout.is_crop,
                turns=layout.turns(fields),
            )
        )
    if not samples:
        raise InputError(f"Nothing in {folder} is named as in {name}. Check the folder.")
    report_skipped(strays)
    return samples
