import json

import pytest

from edgefas.diagnostics.scenes import demo_portrait
from tests.video.test_site import write_picky


@pytest.fixture
def picky(tmp_path):
    return "--backend=cpu", "--model", write_picky(tmp_path / "picky.edgefas")


def test_predict_judges_at_the_level_given(cli, picky):
    for level, verdict in (("balanced", "live"), ("STRICT", "uncertain")):
        (record,) = cli("predict", demo_portrait(), *picky, "--strictness", level, "--json").records
        assert record["faces"][0]["verdict"] == verdict
    assert cli("predict", demo_portrait(), "--strictness", "high").status == 2


def test_a_scan_at_another_level_judges_its_files_again(cli, picky, tmp_path):
    table = tmp_path / "tracks.jsonl"
    for level, verdict in (("balanced", "live"), ("strict", "uncertain")):
        assert cli("scan", demo_portrait(), "-o", table, *picky, "--strictness", level).status == 0
        assert json.loads(table.read_text())["verdict"] == verdict
