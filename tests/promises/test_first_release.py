"""Programs that follow the user docs of version 0.1.0 keep working.

Each call, command, file and field here is from those docs. Never change one to follow the code.
Where speed matters, the model is the toy bundle that 0.1.0 wrote.
"""

import json
import shlex
import shutil
import subprocess
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import cv2
import numpy as np
import onnxruntime
import pyarrow.parquet
import pytest
from PIL import Image
from typer.main import get_command

import edgefas
from edgefas.bundle import Bundle
from edgefas.diagnostics.scenes import demo_portrait
from edgefas.drawing import annotate
from edgefas.gpu.arrays import DeviceView
from edgefas.tools.main import app
from edgefas.training.recipe import load_recipe
from tests.toy_stages import TOY
from tests.video import rig


def words(text):
    return set(text.split())


SCORES = words("live_probability confidence nearest uncertainty")
FACE = SCORES | words("verdict is_live reason box landmarks")
EVENT = words("event camera reason time")
TRACK_EVENT = EVENT | SCORES | words("track verdict box position valid_until")
ROW = SCORES | words(
    "file track verdict reason start end frames live_frames spoof_frames position x y w h"
)
DOOR = """
import sys
import time

import edgefas

for event in edgefas.Stream(sys.argv[1]):
    now = time.time()
    if event.is_live_at(now):
        print(event.valid_until - now)
"""
RECIPE = """
name: starter
backbone: resnet18.a1_in1k
views: { size: 128, context: 2.6 }
ca_fas: { assignment: attack, refit: true }
dise: { enabled: true }
augment: { synthetic: [0.12, 0.55], no_face: 0.04 }
label_smoothing: 0.04
targets: { apcer: [0.02, 0.045], surroundings: 1.9 }
schedule: {steps: 2000, batch: 48, optimizer: adamw, learning_rate: 0.0007, warmup_steps: 100}
"""
RECIPE_KEYS = """
    backbone=resnet34 pretrained=false frozen=0.5 views.size=96 views.context=null views.align=true
    ca_fas.assignment=one-class ca_fas.weight=0 ca_fas.margin=1 ca_fas.refit=false
    dise.enabled=false dise.kl_weight=0.1 augment.camera=false augment.low_quality=false
    augment.synthetic=[0,0.5] augment.no_face=0 label_smoothing=0 teacher.checkpoint=a.safetensors
    teacher.weight=1 teacher.features=1 schedule.batch=8 schedule.optimizer=sgd
    schedule.learning_rate=0.1 schedule.momentum=0.9 schedule.weight_decay=0 schedule.seed=1
    schedule.warmup_steps=1 precision=fp32 targets.apcer=[0.1,0.1] targets.reject_rate=0.1
    targets.surroundings=2 gates.min_colour=0 name=mine card=recipe.yaml fit_samples=100
"""


@pytest.fixture
def desk(tmp_path, monkeypatch, site, clip):
    """The files that those docs name, with the three that 0.1.0 stored."""
    monkeypatch.chdir(tmp_path)
    shutil.copy(TOY, "old.edgefas")
    shutil.copytree(TOY.with_name("reviews-1"), "reviews")
    shutil.copy(TOY.with_name("scan-1.jsonl.journal"), "tracks.parquet.journal")
    for folder in ("photos", "recordings", "footage"):
        Path(folder).mkdir()
    for name in ("photo.jpg", "door.jpg", "photos/a.jpg", "recordings/a.jpg"):
        shutil.copy(site / "live/0/1.jpg", name)
    shutil.copy(clip, "door.mp4")
    for number, path in enumerate(sorted(site.glob("live/*/1.jpg"))):
        shutil.copy(path, f"footage/{number}.jpg")
    shutil.copytree(site, "site")
    Path("site/painted").rename("site/latex")


@pytest.fixture
def run(desk, cli):
    def run(command):
        done = cli(*shlex.split(command), "--json")
        assert done.status == 0, (command, done.err)
        return done.records

    return run


def test_the_detector(detector, portrait):
    path = demo_portrait()
    frames = str(path), path.read_bytes(), Image.fromarray(portrait[..., ::-1]), portrait / 255
    for frame in (*frames, portrait.transpose(2, 0, 1), portrait.astype(np.uint16) * 257):
        (face,) = detector.predict(frame)
        assert (face.verdict, face.is_live, face.reason) == ("live", True, None)
    assert set(json.loads(json.dumps(face.to_dict()))) >= FACE
    assert (len(face.box), len(face.landmarks), face.nearest) == (4, 5, "live")
    assert face.confidence < 0 < face.live_probability <= 1 and face.uncertainty >= np.log(2)
    assert detector.predict(portrait[..., ::-1], color="rgb")[0].is_live
    assert detector.predict(portrait, boxes=[face.box])[0].landmarks is None
    assert detector.predict(portrait[..., 0])[0].reason == "monochrome"
    assert len(detector.predict(np.zeros((96, 64), np.uint8), color="nv12")) == 0
    assert list(map(len, detector.predict_batch([portrait, portrait[300:]]))) == [1, 0]
    marked = annotate(portrait, detector.predict(portrait))  # as the webcam example does
    assert cv2.imencode(".ppm", marked)[0] and (marked != portrait).any()
    for result in (face, detector.predict(portrait)):
        with pytest.raises(edgefas.Error):
            bool(result)


def test_its_settings_and_errors(portrait):
    settings = {"locator": None, "min_face_size": 16, "tta": True, "precision": "fp32"}
    with edgefas.Detector(model=str(TOY), backend="cpu", threads=1, **settings) as detector:
        assert (detector.backend, detector.precision) == ("cpu", "fp32")
        assert len(detector.predict(portrait[62:174, 180:270], boxes=[(0, 0, 90, 112)])) == 1
        with pytest.raises(edgefas.InputError):
            detector.predict("missing.jpg")
    detector.close()
    with pytest.raises(edgefas.ModelError):
        edgefas.Detector(model="missing.edgefas")
    assert issubclass(edgefas.BackendError, edgefas.Error)
    assert edgefas.bundle.Bundle.load(TOY).card.startswith("#")


def test_gaussians():
    gaussians = edgefas.Gaussians(np.zeros((3, 512)), [np.eye(512)] * 3)
    confidence, nearest = gaussians.confidence(np.ones((8, 512), np.float32))
    assert (confidence.tolist(), nearest.tolist()) == ([-512] * 8, [0] * 8)
    assert gaussians.distances(np.ones((8, 512), np.float16)).shape == (8, 3)
    confidence, nearest = gaussians.confidence(np.full((8, 512), np.nan, np.float32))
    assert (confidence[0], nearest[0]) == (np.finfo(np.float32).min, -1)


def test_frames_and_features_on_the_gpu(gpu, portrait):
    gaussians = edgefas.Gaussians(np.zeros((3, 8)), [np.eye(8)] * 3)
    features = DeviceView.from_host(np.ones((2, 8), np.float32))
    confidence, nearest = gaussians.confidence(features)
    gaussians.confidence_into(features, confidence, nearest, distances=None, stream=None)
    assert (confidence.to_host().tolist(), nearest.to_host().tolist()) == ([-8, -8], [0, 0])
    pinned = edgefas.pinned_empty(portrait.shape)
    pinned[:] = portrait
    detector = edgefas.Detector(TOY, backend="tensorrt", precision="fp16")
    for frame in (pinned, DeviceView.from_host(portrait)):
        assert len(detector.predict(frame, stream=None)) == 1


def test_the_door_example(tmp_path, portrait, monkeypatch, capsys):
    clip = rig.write_video(tmp_path / "door.mp4", rig.swaying(portrait, 30))
    monkeypatch.setattr(sys, "argv", ["door.py", str(clip)])
    exec(DOOR, {})
    seconds = list(map(float, capsys.readouterr().out.split()))
    assert seconds and 0 < min(seconds) <= max(seconds) <= 1


def test_a_stream_in_python(clip):
    stream = edgefas.Stream({"door": str(clip)}, detector=edgefas.Detector(TOY))
    events = list(stream)
    stream.stop()
    assert {event.event for event in events} == {"online", "verdict", "end", "offline"}
    assert not any(event.is_live_at(time.time() + 1) for event in events)
    assert (stream.status["door"].judged, len(stream.failed_files)) == (60, 0)


def test_predict_and_doctor(run, cli):
    records = run("predict photos/ door.jpg --save annotated/ --model old.edgefas")
    assert [set(record["faces"][0]) >= FACE for record in records] == [True, True]
    assert [record["path"] for record in records] == ["photos/a.jpg", "door.jpg"]
    assert {p.name for p in Path("annotated").rglob("*.jpg")} == {
        "a.jpg.edgefas.jpg",
        "door.jpg.edgefas.jpg",
    }
    Path("door.jpg").write_text("damaged")
    failed = cli("predict", "door.jpg", "--json", "--model", "old.edgefas")
    assert failed.status == 2 and failed.records[0]["error"] and not failed.records[0].get("faces")
    assert run("doctor --model old.edgefas")


def test_a_site_config_and_its_outputs(desk, monkeypatch):
    posted = []

    class Webhook(BaseHTTPRequestHandler):
        def do_POST(self):
            posted.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(204)
            self.end_headers()

    monkeypatch.setenv("CLIP", "door.mp4")
    with HTTPServer(("127.0.0.1", 0), Webhook) as server:
        threading.Thread(target=server.serve_forever, args=[0.02]).start()
        Path("site.yaml").write_text(
            "cameras:\n  front-door: ${CLIP}\nmodel: old.edgefas\nbackend: cpu\nmin_face_size: 40\n"
            f"locator: null\nmetrics: {rig.free_port()}\nrecord: recorded\nmqtt: null\n"
            f"webhook: http://127.0.0.1:{server.server_port}/\n"
        )
        try:
            command = [sys.executable, "-m", "edgefas", "stream", "--config=site.yaml", "--json"]
            events = list(map(json.loads, subprocess.check_output(command).splitlines()))
        finally:
            server.shutdown()
    assert {event["event"] for event in events} == {"online", "verdict", "end", "offline"}
    for event in (*events, *posted):
        assert set(event) >= (TRACK_EVENT if event["event"] in ("verdict", "end") else EVENT)
    assert {event["camera"] for event in posted} == {"front-door"}
    assert len(list(Path("recorded").glob("front-door*.mp4"))) == 1


def test_a_scan_keeps_the_rows_of_its_old_journal(run):
    (record,) = run("scan recordings/ -o tracks.parquet --model old.edgefas")
    assert (record["tracks"], record["error"]) == (1, None)
    table = pyarrow.parquet.read_table("tracks.parquet")
    assert set(table.column_names) >= ROW
    assert sorted(Path(name).name for name in table["file"].to_pylist()) == ["a.jpg", "a.mp4"]


@pytest.mark.parametrize(
    "options",
    [
        "footage/ --reject-rate 0.05",
        "footage/ --quantile 0.1",
        "footage/ --min-confidence -300",
        "footage/ --adapt",
        "footage/ reviews/",
        "site/ --apcer 0.01 --add-attack latex",
    ],
)
def test_calibrate(run, options):
    shutil.copy("old.edgefas", "door.edgefas")  # The console's page began with such a copy.
    run(f"calibrate {options} -o door.edgefas --model old.edgefas")
    described = Bundle.load("door.edgefas").description
    assert "Calibrated on" in described.thresholds_note
    assert ("latex" in [gaussian.name for gaussian in described.gaussians]) == ("latex" in options)
    assert Path("old.edgefas").read_bytes() == TOY.read_bytes()


def test_calibrate_and_export_in_python_and_plain_onnx(run):
    edgefas.calibrate("footage/", "site.edgefas", reject_rate=0.05, model="old.edgefas")
    edgefas.export("footage/", "door.edgefas", model="site.edgefas", precision="fp32")
    run("export --model old.edgefas --onnx onnx/")
    (parity, *_) = run("export footage/ --model old.edgefas -o small.edgefas --precision int8")
    assert parity["form"] == "int8"
    view = np.zeros((2, 32, 32, 3), np.uint8)
    for form in ("int8", "int8-arm", "int8-tensorrt", "fp16", "fp32"):
        for name in ("face", "face-and-context"):
            assert Path(f"onnx/{name}.{form}.onnx").exists()
    session = onnxruntime.InferenceSession("onnx/face-and-context.int8.onnx")
    outputs = session.run(
        [*SCORES, "distances", "logit", "face_logit"], {"face": view, "context": view}
    )
    assert list(map(len, outputs)) == [2] * 7
    metadata = json.loads(session.get_modelmeta().custom_metadata_map["edgefas"])
    assert set(metadata["thresholds"][1]) >= words("live_logit spoof_logit max_distance")
    assert len(edgefas.Detector("door.edgefas").predict("photo.jpg")) == 1


def test_evaluate(run):
    rows = (
        f"site/{label}/{n}/1.jpg;{label};test;a" for label in ("live", "latex") for n in range(4)
    )
    Path("manifest.csv").write_text("\n".join(["Path;Label;Split;Source", *rows]))
    options = "--split all --source a --confidence both --face-width 80"
    records = run(f"evaluate manifest.csv --model old.edgefas {options}")
    assert {r["operating_point"] for r in records} == words("p=0 p=0.3 p=0.5 p=0.7 policy")
    assert set(records[0]["rates"]) >= words("apcer bpcer acer hter eer auc")


@pytest.mark.slow
def test_the_http_api(desk, serve):
    options = "--review reviews/ --review-days 99999 --review-megabytes 10 --model old.edgefas"
    rig.write_video("long.mp4", rig.frames_of("door.mp4", 2) * 30, rate=1)
    server = serve("long.mp4", *options.split(), token="a" * 16)
    http, photo = server.http, Path("photo.jpg").read_bytes()
    assert http.get("/v1/status").status_code == 401
    http.headers["Authorization"] = f"Bearer {'a' * 16}"
    # curl --data-binary sends this type.
    plain = {"content": photo, "headers": {"Content-Type": "application/x-www-form-urlencoded"}}
    for body in (plain, {"files": {"image": photo}}):
        (face,) = http.post("/v1/predict", **body).json()["faces"]
        assert set(face) >= FACE
    refusal = http.post("/v1/predict", content=b"no picture")
    assert refusal.status_code == 400 and isinstance(refusal.json()["detail"], str)
    assert [http.get(path).status_code for path in ("/", "/docs", "/health", "/ready")] == [200] * 4
    status = server.status()
    assert set(status) >= words("model cameras history review")
    camera = {"camera": status["cameras"][0]["name"]}
    rig.wait_until(lambda: http.get("/v1/picture", params=camera).is_success)
    assert "tracks" in json.loads(http.get("/v1/picture", params=camera).headers["X-Scene"])
    with http.stream("GET", "/v1/events") as events:
        assert events.headers["Content-Type"].startswith("text/event-stream")
    entry = http.get("/v1/reviews").json()[-1]
    assert (entry["id"], entry["camera"], entry["label"]) == (1, "door", None)
    assert http.get(f"/v1/reviews/pictures/{entry['pictures'][0]}").content[:2] == b"\xff\xd8"
    for label in ("live", "print", None):
        assert http.put("/v1/reviews/1/label", json={"label": label}).status_code == 204
    assert http.delete("/v1/reviews/1").status_code == 204


def test_recipes(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("recipe.yaml").write_text(RECIPE)
    assert load_recipe("recipe.yaml").second is None
    for name in ("starter", "teacher", "ca-fas", "dise", "recipe.yaml"):
        recipe = load_recipe(name, RECIPE_KEYS.split())
        assert (recipe.name, recipe.views.count, recipe.gates.min_colour) == ("mine", 1, 0)


@pytest.mark.parametrize(
    "command",
    [
        "train manifest.csv --output door.edgefas --recipe ca-fas --set name=a --source a "
        "--exclude b --scenes photos --leave-one-out --frames-per-video 4",
        "train-locator scenes/ --teacher yunet_n_dynamic.onnx --frames manifest.csv "
        "-o locator.onnx --start-from locator.onnx.safetensors",
        "evaluate siw=SIW --report report.html --show-faces 4 --exclude a",
        "calibrate site/ -o door.edgefas --report calibration.html",
        "export footage/ --model runs/model.edgefas.safetensors -o door.edgefas --engines",
        "scan recordings/ -o tracks.jsonl --ray 127.0.0.1:6379",
        "stream 0 --ray 127.0.0.1:6379 --mqtt mqtt://127.0.0.1/a --metrics 9464 --record a "
        "--webhook http://127.0.0.1 --backend tensorrt --locator yunet --min-face-size 64",
        "serve --config site.yaml --host 127.0.0.1 --port 8000",
        "bench --plot bench.png",
    ],
)
def test_the_options_of_commands_that_are_slow_or_need_other_machines(command):
    """These are only parsed. The tests of each part run them."""
    name, *options = command.split()
    assert get_command(app).commands[name].make_context(name, options).params
