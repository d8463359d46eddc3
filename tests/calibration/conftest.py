from dataclasses import replace

import cv2
import numpy as np
import pytest

from edgefas.bundle import Bundle
from edgefas.calibration.stages import measure
from edgefas.data.sources import load_samples
from tests.toy_stages import TOY, with_limits


@pytest.fixture(scope="session")
def cascade(two_stage_bundle):
    """Its first stage finds about half of the site's live faces clear."""
    return with_limits(two_stage_bundle, live_logit=3.75, spoof_logit=-2)


@pytest.fixture(scope="session", params=["one stage", "two stages"])
def model(request, cascade, tmp_path_factory):
    """The path of a toy model."""
    if request.param == "one stage":
        return TOY
    path = tmp_path_factory.mktemp("model") / "two.edgefas"
    cascade.save(path)
    return path


@pytest.fixture(scope="session")
def striped(site, tmp_path_factory):
    """The site's live faces, and the same behind the stripes that the toy knows as a replay."""
    root = tmp_path_factory.mktemp("striped")
    for path in site.glob("live/*/1.jpg"):
        image = cv2.imread(str(path))
        for label in ("live", "replay"):
            (root / label / path.parent.name).mkdir(parents=True)
            cv2.imwrite(str(root / label / path.parent.name / "1.jpg"), image)
            image[np.arange(len(image)) % 16 < 5, :, 0] = 255
    return root


@pytest.fixture(scope="session")
def measured(cascade, striped):
    return measure(cascade, load_samples(striped))


@pytest.fixture(scope="session")
def one_stage(measured):
    return Bundle.load(TOY), replace(measured, second=None)
