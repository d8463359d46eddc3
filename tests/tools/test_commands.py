import os
import shutil
import subprocess
import sys

import cv2
import pytest
from typer.main import get_command

from edgefas.diagnostics.scenes import demo_portrait
from edgefas.tools.main import app


@pytest.fixture
def photos(tmp_path, portrait):
    folder = tmp_path / "photos"
    (folder / "sub").mkdir(parents=True)
    shutil.copy(demo_portrait(), folder / "[red]é 1.PNG")
    shutil.copy(demo_portrait(), folder / "sub" / "a.png")
    cv2.imwrite(str(folder / "sub" / "a.jpg"), portrait * 0)
    (folder / "notes.txt").write_text("not a picture")
    return folder


@pytest.mark.parametrize(
    "command",
    [
        "predict",
        "stream",
        "serve",
        "scan",
        "calibrate",
        "export",
        "doctor",
        "bench",
        "train",
        "train-locator",
        "evaluate",
    ],
)
def test_help_has_an_example_and_json(cli, command):
    done = cli(command, "--help")
    assert done.status == 0 and f"Example: edgefas {command}" in done.out and "--json" in done.out


def test_help_lists_every_built_in_recipe():
    from edgefas.training.recipe import built_in_recipes

    (option,) = (p for p in get_command(app).commands["train"].params if p.name == "recipe")
    assert sorted(option.help.split(", ")[:-1]) == built_in_recipes()


def test_predict_table(cli, photos):
    done = cli("predict", photos)
    rows = done.out.splitlines()[1:]
    assert (done.status, len(rows)) == (0, 3)
    assert "[red]é 1.PNG" in rows[0] and " live " in rows[0] and "no face" in rows[1]


def test_predict_json_is_the_python_result(cli, photos, detector):
    records = cli("predict", photos, "--json", "--backend", "cpu").records
    assert [len(record["faces"]) for record in records] == [1, 0, 1]
    face, expected = records[0]["faces"][0], detector.predict(demo_portrait())[0]
    assert (face["verdict"], face["reason"], face["is_live"]) == ("live", None, True)
    assert [*face["box"], face["confidence"]] == pytest.approx([*expected.box, expected.confidence])


def test_a_bad_file_is_reported_and_the_rest_go_on(cli, photos):
    (photos / os.fsdecode(b"0\xff\x1b[2J.jpg")).write_text("not a picture")
    done = cli("predict", photos, "--json")
    assert done.status == 2 and "not an image" in done.records[0]["error"]
    assert len(done.records) == 4 and "\x1b" not in done.err and "Traceback" not in done.err


def test_saving_keeps_every_picture_apart_and_every_original(cli, photos):
    before = {path: path.read_bytes() for path in photos.rglob("*.*")}
    for _ in range(2):
        assert cli("predict", photos, "--save", photos).status == 0
    saved = sorted(str(p.relative_to(photos)) for p in photos.rglob("*.*") if p not in before)
    assert saved == ["[red]é 1.PNG.edgefas.jpg", "sub/a.jpg.edgefas.jpg", "sub/a.png.edgefas.jpg"]
    assert all(path.read_bytes() == data for path, data in before.items())
    assert (
        cv2.absdiff(cv2.imread(str(photos / saved[2])), cv2.imread(str(demo_portrait()))).max() > 99
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["predict", "missing.jpg"], "No such file"),
        (["predict", "."], "holds no images"),
        (["predict", "a.jpg", "--model", __file__], "not an edgefas bundle"),
        (["evaluate", "missing.csv"], "No such file"),
        pytest.param(["train", "."], "folders named by class", marks=pytest.mark.heavy),
        (["calibrate", ".", "-o", "out"], "no images or videos"),
        (["calibrate", ".", "-o", "out", "--reject-rate", "5"], "reject_rate"),
        (["export"], "Give pictures"),
        (["bench", "--size", "8k"], "--size is one of"),
    ],
)
def test_bad_input_exits_with_2(cli, tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    done = cli(*arguments)
    assert (done.status, done.out) == (2, "") and message in done.err


WITHOUT = """
import sys
from importlib.machinery import PathFinder
find, missing = PathFinder.find_spec, sys.argv.pop(1)
PathFinder.find_spec = lambda name, *rest: None if name == missing else find(name, *rest)
import edgefas.__main__
"""


@pytest.mark.parametrize(
    ("missing", "arguments", "extra"),
    [
        ("psutil", "bench", "bench"),
        ("paho", "stream a.mp4", "stream"),
        ("paho", "serve", "serve"),
        ("fastapi", "serve", "serve"),
        ("yaml", "scan . -o a.jsonl", "scan"),
        ("pyarrow", "scan . -o a.parquet", "scan"),
        ("ray", "scan . -o a.jsonl --ray auto", "ray"),
        ("ray", "stream a.mp4 --ray auto", "ray"),
        ("torch", "train .", "train"),
        ("torch", "train-locator . --teacher a.onnx", "train"),
        ("torch", "export . -o a --model a.safetensors", "train"),
        ("sklearn", "evaluate .", "report"),
        ("matplotlib", "calibrate . -o a --report a.html", "report"),
        ("huggingface_hub", "predict a.jpg --locator yunet", "yunet"),
    ],
)
def test_a_missing_extra_names_its_install_line(tmp_path, missing, arguments, extra):
    done = subprocess.run(
        [sys.executable, "-c", WITHOUT, missing, *arguments.split()],
        capture_output=True,
        cwd=tmp_path,
    )
    assert done.returncode == 2 and f"pip install '.[{extra}]'" in done.stderr.decode()


def test_doctor(cli):
    findings = {record["part"]: record for record in cli("doctor", "--json").records}
    can_use_gpu = findings["GPU"]["ok"] and findings["TensorRT"]["ok"]
    assert findings["auto"]["detail"].startswith("tensorrt" if can_use_gpu else "cpu")
    assert cli("doctor", "--model", "missing").status == 2


@pytest.mark.slow
def test_bench(cli, tmp_path):
    cases = ["--size=480p", "--faces=0", "--faces=8", "--batch=2", "--backend=cpu", "--seconds=0"]
    none, crowd = cli("bench", *cases, "--json", "--plot", tmp_path / "plot.png").records
    assert (none["faces_found"], crowd["faces_found"], crowd["backend"]) == (0, 8, "cpu")
    assert 0 < crowd["p50_ms"] <= crowd["p95_ms"] <= crowd["p99_ms"]
    with_faces = set(crowd["stages_ms"]) - set(none["stages_ms"])
    assert with_faces - {"second stage"} == {"views", "backbone", "mahalanobis"}
    assert cv2.imread(str(tmp_path / "plot.png")).std() > 10


def test_evaluate_and_its_report(cli, photos):
    rows = ["[red]é 1.PNG,live,<script>$a^$", "sub/a.png,<b>,b", "sub/a.jpg,live,b"] * 3
    (photos / "m.csv").write_text("\n".join(["path,label,source", *rows]))
    report = photos / "report.html"
    done = cli("evaluate", photos / "m.csv", "--json", "--report", report)
    policy = next(record for record in done.records if record["operating_point"] == "policy")
    assert (policy["not_found"], policy["rates"]["live_called_live"]["value"]) == (3, 0.5)
    page = report.read_text()
    assert "<script>" not in page and "&lt;script&gt;" in page and page.count("<img") == 4
    assert (
        "APCER <b>" in cli("evaluate", photos / "m.csv", "--report", report, "--show-faces", 2).out
    )
    assert report.read_text().count("<img") == 8
