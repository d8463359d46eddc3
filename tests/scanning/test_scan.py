import json
import shutil
import subprocess
import sys

import cv2
import numpy as np
import pytest
from pyarrow import parquet

import edgefas
from edgefas.results import Verdict
from edgefas.scanning.rows import _Tally
from tests.video import rig

COMMAND = [sys.executable, "-m", "edgefas", "scan", "--backend=cpu", "--json"]


def rows_of(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


@pytest.fixture
def archive(tmp_path, clip, portrait):
    root = tmp_path / "archive"
    (root / "Día 1").mkdir(parents=True)
    shutil.copy(clip, root / "Día 1" / "a ! ${HOME}.MP4")
    cv2.imwrite(str(root / "pair.png"), np.hstack([portrait, portrait]))
    cv2.imwrite(str(root / "wall.png"), portrait * 0)
    (root / "notes.txt").write_text("a stray file")
    return root


def test_a_row_for_each_track_in_either_format(cli, archive, tmp_path, clip, detector):
    assert cli("scan", archive, archive / "pair.png", "-o", tmp_path / "a.jsonl").status == 0
    video, left, right = rows = rows_of(tmp_path / "a.jsonl")
    assert [(r["file"], r["track"]) for r in rows] == [
        (f"{archive}/Día 1/a ! ${{HOME}}.MP4", 1),
        (f"{archive}/pair.png", 1),
        (f"{archive}/pair.png", 2),
    ]
    for row, face in zip((left, right), detector.predict(archive / "pair.png"), strict=True):
        assert (row["verdict"], row["confidence"], row["x"]) == (
            face.verdict,
            face.confidence,
            face.box[0],
        )
    went_live = next(e.position for e in edgefas.Stream(clip, detector) if e.is_live_at(e.time))
    assert (video["verdict"], video["end"]) == ("live", pytest.approx(59 / 30))
    assert video["live_frames"] == 60 - round(30 * went_live)

    cli("scan", archive, "-o", tmp_path / "a.parquet")
    assert parquet.read_table(tmp_path / "a.parquet").to_pylist() == rows


def test_a_track_that_was_ever_a_spoof_is_one(detector, portrait):
    tally, (face,) = _Tally(0), detector.predict(portrait)
    for index, verdict in enumerate([Verdict.LIVE] * 99 + [Verdict.SPOOF]):
        tally.add(verdict, None, face, index)
    assert tally.row(1).verdict == "spoof"


def test_unreadable_files_are_reported_and_tried_again(cli, archive, tmp_path, clip):
    for name in ("bad.mp4", "bad.jpg"):
        (archive / name).write_text("neither")
    done = cli("scan", archive, archive / "gone.mp4", "-o", tmp_path / "a.jsonl", "--json")
    assert done.status == 2 and len(rows_of(tmp_path / "a.jsonl")) == 3
    assert all(name in done.err for name in ("bad.mp4", "bad.jpg", "gone.mp4"))

    shutil.copy(clip, archive / "bad.mp4")
    again = cli("scan", archive, "-o", tmp_path / "a.jsonl", "--json")
    assert {r["file"].rpartition("/")[2]: r["tracks"] for r in again.records} == {
        "bad.mp4": 1,
        "bad.jpg": 0,
    }


def test_changed_files_and_settings_are_scanned_again(cli, archive, tmp_path, portrait):
    def scanned(*more):
        return len(cli("scan", archive, "-o", tmp_path / "a.jsonl", "--json", *more).records)

    assert [scanned(), scanned()] == [3, 0]
    cv2.imwrite(str(archive / "wall.png"), portrait)
    assert [scanned(), scanned("--min-face-size", 60)] == [1, 3]


def test_earlier_rows_are_never_lost(cli, archive, tmp_path, clip):
    cli("scan", archive, "-o", tmp_path / "a.jsonl")
    before = rows_of(tmp_path / "a.jsonl")
    (archive / "pair.png").write_text("no longer a picture")
    assert cli("scan", clip, archive / "pair.png", "-o", tmp_path / "a.jsonl").status == 2
    assert [row for row in rows_of(tmp_path / "a.jsonl") if row["file"] != str(clip)] == before


def test_damage_within_a_video_is_reported(cli, tmp_path, clip):
    data = bytearray(clip.read_bytes())
    data[len(data) // 3 : len(data) // 2] = bytes(len(data) // 2 - len(data) // 3)
    (tmp_path / "a.mp4").write_bytes(data)
    (record,) = cli("scan", tmp_path / "a.mp4", "-o", tmp_path / "a.jsonl", "--json").records
    assert "damaged" in record["error"] and record["tracks"]


def test_no_other_file_is_written_over(cli, archive, tmp_path):
    (tmp_path / "mine.jsonl").write_text("precious")
    for name in ("mine.jsonl", "a.csv"):
        assert cli("scan", archive, "-o", tmp_path / name).status == 2
    assert (tmp_path / "mine.jsonl").read_text() == "precious"


def test_a_killed_scan_neither_repeats_nor_loses_a_file(cli, tmp_path, portrait):
    files = [
        rig.write_video(tmp_path / f"{index:02}.mp4", rig.swaying(portrait, 40 + index))
        for index in range(24)
    ]
    output = tmp_path / "rows.jsonl"
    with subprocess.Popen([*COMMAND, *files, "-o", output], stdout=subprocess.PIPE) as process:
        first = json.loads(process.stdout.readline())["file"]
        process.kill()
    assert not output.exists()
    rest = [record["file"] for record in cli("scan", *files, "-o", output, "--json").records]
    assert rest and first not in rest
    assert [(row["file"], row["frames"]) for row in rows_of(output)] == [
        (str(file), 39 + index) for index, file in enumerate(files)
    ]
