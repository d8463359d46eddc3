"""Whole runs, on a toy task: an attack is the portrait with stripes across it."""

import os
import re
import shutil
import socket
import subprocess
import sys

import cv2
import numpy as np
import pytest
import torch

import edgefas
from edgefas.backends.session import Session
from edgefas.bundle import Bundle
from edgefas.fitting.lineage import with_account
from edgefas.graphs.networks import BACKBONE_OUTPUTS, Network
from edgefas.review.store import ReviewStore
from edgefas.training import loop
from edgefas.training.checkpoint import Checkpoint, checkpoint_of
from edgefas.training.pixels import normalise
from edgefas.training.recipe import load_recipe
from edgefas.training.schedule import Schedule
from edgefas.training.trainer import load_network
from edgefas.training.transformer import TransformerNetwork
from tests.review.test_reviews import add
from tests.toy_stages import TOY as TOY_BUNDLE

TOY = {
    "backbone": "test_resnet",
    "pretrained": False,
    "views.size": 32,
    "augment": {"camera": False, "low_quality": False},
    "schedule.steps": 60,
    "schedule.batch": 16,
    "schedule.warmup_steps": 5,
    "schedule.learning_rate": 0.005,
    "fit_samples": 256,
    "gates": {},
    "second": "null",
}


def toy(changes=()):
    return [f"--set={key}={value}" for key, value in (TOY | dict(changes)).items()]


def recipe_of(options):
    changes = [option.removeprefix("--set=") for option in options]
    return load_recipe("starter", changes).of_second_stage()


@pytest.fixture(scope="module")
def data(tmp_path_factory, portrait):
    root, rng = tmp_path_factory.mktemp("data"), np.random.default_rng(0)
    for source in ("a", "b"):
        for label in ("live", "replay"):
            (root / source / label).mkdir(parents=True)
            # Varied, or the Gaussians would be so narrow that any rounding fails the parity gate.
            for person in range(60 if source == "a" else 14):
                move = cv2.getRotationMatrix2D(
                    (225, 120), rng.uniform(-15, 15), rng.uniform(0.8, 1)
                )
                move[0, 2] -= 80
                image = cv2.warpAffine(portrait, move, (288, 288), borderMode=cv2.BORDER_REFLECT)
                image = (image * rng.uniform(0.6, 1) * rng.uniform(0.8, 1, 3)).astype(np.uint8)
                if label == "replay":
                    image[np.arange(288) % 16 < 5, :, 0] = 255
                cv2.imwrite(str(root / source / label / f"{person}.png"), image)
    return root


def assert_learnt(path, data):
    detector = edgefas.Detector(path, "cpu")
    live, attack = (
        detector.predict(data / "b" / label / "0.png")[0] for label in ("live", "replay")
    )
    assert live.live_probability > 0.5 > attack.live_probability
    assert (live.nearest, attack.nearest, attack.is_live) == ("live", "replay", False)


def assert_exported_faithfully(path, tolerances):
    bundle, network = Bundle.load(path), load_network(checkpoint_of(path))
    face = cv2.imread(str(next(path.parents[1].glob("data*/a/live/0.png"))))[62:174, 100:190]
    pixels = np.array(
        [
            cv2.resize(f, (network.size,) * 2, interpolation=cv2.INTER_AREA)
            for f in (face, face[:, ::-1], face[9:])
        ]
    )
    with torch.no_grad():
        expected = network(normalise(torch.from_numpy(pixels)))[0].numpy()
    for precision, tolerance in tolerances.items():
        graph = Network(bundle.network, BACKBONE_OUTPUTS)
        for batch in (1, 3):
            error = Session(graph, precision)(pixels[:batch])[0] - expected[:batch]
            assert np.linalg.norm(error) < tolerance * np.linalg.norm(expected[:batch])
    assert os.fsencode(sys.prefix) not in bundle.network


def test_train_export_and_teach(cli, data, tmp_path):
    model = tmp_path / "model.edgefas"
    done = cli("train", data / "a", "-o", model, "--json", *toy({"ca_fas.refit": False}))
    assert [g["name"] for g in done.records[0]["gaussians"]] == ["live", "replay"], done.err
    (record,) = done.records
    assert record["name"] == "model" and record["summary"]["attacks"]["let_in"] == 0
    assert record["summary"]["live"]["share"] > 0.5
    card = Bundle.load(model).card
    assert card.startswith("# model\n") and "Locator: The built-in one" in card
    assert_learnt(model, data)
    assert_exported_faithfully(model, {"int8": 0.1, "fp32": 0.05, "fp16": 0.05})

    refused = cli("train", data / "a", "-o", model, *toy({"schedule.steps": 9}))
    assert refused.status == 2 and "other data or settings" in refused.err

    student = tmp_path / "student.edgefas"
    changes = {
        "backbone": "test_vit",
        "views": {"size": 48, "context": 2, "align": True},
        "precision": "fp32",
        "schedule.steps": 3,
        "schedule.warmup_steps": 0,
        "teacher.checkpoint": checkpoint_of(model),
        "targets.min_lead": "null",
    }
    taught = cli("train", data / "a", "-o", student, *toy(changes | {"frozen": 0.5}))
    assert re.search(r"teacher \d\.\d+, features \d", taught.err), taught.err
    assert "Teacher: `model.edgefas.safetensors`" in Bundle.load(student).card
    assert_exported_faithfully(student, {"fp32": 1e-4, "fp16": 0.02})


def test_a_useless_model_fails_and_loses_nothing(cli, data, tmp_path):
    # The same pictures under both labels leave nothing to learn.
    rows = [
        f"{path},{label},{'val' if number % 3 else 'train'}"
        for number, path in enumerate(sorted(data.glob("a/live/*.png")))
        for label in ("live", "replay")
    ]
    (tmp_path / "m.csv").write_text("\n".join(["path,label,split", *rows]))
    model = tmp_path / "door.edgefas"
    command = "train", tmp_path / "m.csv", "-o", model
    command += (*toy({"precision": "fp32", "schedule.steps": 12}),)
    failed = cli(*command)
    assert failed.status == 2 and "useless" in failed.err
    assert failed.out.startswith("Live faces let in:") and not model.exists()

    forced = cli(*command, "--set=targets.min_lead=null")
    assert forced.status == 0 and "Resuming from step 12" in forced.err
    written = model.read_bytes()
    assert cli(*command, "--set=name=other").status == 2 and model.read_bytes() == written


def test_a_frozen_backbone_learns_from_one_recording_of_each_class(cli, data, tmp_path):
    for label in ("live", "replay"):
        shutil.copytree(data / "a" / label, tmp_path / "site" / label / "only")
    changes = ["backbone=test_vit", "pretrained=false", "views.size=48", "tuning.features=16"]
    changes += ["augment={camera: false, low_quality: false}", "precision=fp32", "fit_samples=256"]
    changes += ["schedule={steps: 16, batch: 16, weight_decay: 0.05}"]
    model = tmp_path / "model.edgefas"
    command = "train", tmp_path / "site", "--recipe=site", "-o", model
    command += tuple(f"--set={change}" for change in changes)
    done = cli(*command)
    assert done.status == 0 and "the last quarter" in done.err, done.err
    assert_learnt(model, data)

    torch.manual_seed(0)
    fresh = TransformerNetwork(load_recipe("site", changes), False).backbone.state_dict()
    torch.testing.assert_close(load_network(checkpoint_of(model)).backbone.state_dict(), fresh)
    bundle = Bundle.load(model)
    for view in bundle.gaussians:
        np.testing.assert_array_equal(*view.factors)
    refused = cli(*command, "--set=schedule.seed=1")
    assert refused.status == 2 and "other data or settings" in refused.err


def test_two_stages(cli, data, tmp_path):
    model = tmp_path / "model.edgefas"
    second = {"backbone": "test_vit", "size": 48, "tuning": {"blocks": 2, "features": 8}}
    changes = {"second": second | {"length": 1, "batch": 16, "learning_rate": 0.02}}
    done = cli("train", data / "a", "-o", model, *toy(changes))
    assert done.status == 0, done.err
    assert_learnt(model, data)

    detector = edgefas.Detector(model, "cpu")
    for label in ("live", "replay"):
        picture = data / "b" / label / "0.png"
        (scores,) = detector.confirm(picture, detector.scores(picture))
        assert (scores.second.logit > 0) == (label == "live")

    # Only the last blocks were tuned, and what they are held near did not move.
    saved = Checkpoint.load(checkpoint_of(model, 1)).model
    torch.manual_seed(0)
    fresh = TransformerNetwork(recipe_of(toy(changes)), False)
    blocks = [block.mlp.fc1.weight for block in fresh.backbone.blocks]
    tuned = [saved[f"network.backbone.blocks.{n}.mlp.fc1.weight"] for n in range(len(blocks))]
    assert [*map(torch.equal, blocks, tuned)] == [True] * (len(blocks) - 2) + [False] * 2
    assert torch.equal(saved[f"original.{len(blocks) - 1}.mlp.fc1.weight"], blocks[-1])

    # A rerun exports the same checkpoints again, but not over another model or a calibrated one.
    Bundle.load(TOY_BUNDLE).save(tmp_path / "other.edgefas")
    with_account(Bundle.load(model), 9, []).save(model)
    for output, cause in ((tmp_path / "other.edgefas", "another model"), (model, "calibrated")):
        refused = cli("train", data / "a", "-o", output, *toy(changes))
        assert refused.status == 2 and cause in refused.err


def test_leave_one_source_out(cli, data, tmp_path):
    plain = toy({"ca_fas.weight": 0, "dise.enabled": False, "precision": "fp32"})
    done = cli(
        "train",
        data / "a",
        data / "b",
        "-o",
        tmp_path / "m.edgefas",
        "--leave-one-out",
        "--json",
        *plain,
    )
    aucs = {
        r["source"]: r["rates"]["auc"]["value"]
        for r in done.records
        if r["operating_point"] == "p=0"
    }
    assert aucs == pytest.approx({"a": 1, "b": 1})
    card = Bundle.load(tmp_path / "m-1-without-a.edgefas").card
    assert "| b |" in card and "| a |" not in card


def test_reviewed_entries_are_data(cli, data, tmp_path):
    store = ReviewStore.create(tmp_path / "reviews")
    for label, folder in (("live", "live"), ("wax", "replay")):
        for path in (data / "b" / folder).iterdir():
            jpeg = cv2.imencode(".jpg", cv2.imread(str(path)))[1].tobytes()
            store.label(add(store, jpeg, box=(100, 62, 90, 112)), label)
    model, changes = tmp_path / "m.edgefas", toy({"precision": "fp32"})
    done = cli("train", data / "a", tmp_path / "reviews", "-o", model, "--json", *changes)
    assert [g["name"] for g in done.records[0]["gaussians"]] == ["live", "replay", "wax"]
    assert "| reviews | wax |" in Bundle.load(model).card


def test_one_class_of_data_is_refused(cli, data, tmp_path):
    done = cli("train", data / "a", "--exclude", "replay", "-o", tmp_path / "m", *toy())
    assert done.status == 2 and "has no attacks" in done.err


def test_two_processes_under_torchrun(data, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    launcher = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    address = ["--master-addr=127.0.0.1", f"--master-port={port}"]
    command = ["-m", "edgefas", "train", data / "a", "--output", tmp_path / "m"]
    command += toy({"precision": "fp32"})
    done = subprocess.run(
        [*launcher, *address, *command],
        capture_output=True,
        text=True,
        env=os.environ | {"GLOO_SOCKET_IFNAME": "lo"},
    )
    assert done.returncode == 0, done.stderr
    assert done.stderr.count("Wrote") == 1
    assert_learnt(tmp_path / "m", data)


class Line(torch.nn.Module):
    def __init__(self, dies_at=None):
        super().__init__()
        torch.manual_seed(0)
        self.layers = torch.nn.Sequential(
            torch.nn.Linear(3, 4), torch.nn.Dropout(), torch.nn.Linear(4, 1)
        )
        self.calls, self.dies_at = 0, dies_at

    def forward(self, x):
        self.calls += 1
        if self.calls == self.dies_at:
            raise KeyboardInterrupt
        return {"error": (self.layers(x).float()[:, 0] - x.sum(1)).square().mean()}


@pytest.mark.parametrize("optimizer", ["sgd", "adamw"])
def test_a_resumed_run_ends_exactly_where_an_unbroken_one_does(tmp_path, monkeypatch, optimizer):
    monkeypatch.setattr(loop, "CHECKPOINT_SECONDS", 0)

    def run(model, name):
        schedule = Schedule(steps=12, batch=4, optimizer=optimizer)
        loop.fit(model, lambda rng: (rng.random(3, np.float32),), schedule, tmp_path / name, "id")
        return Checkpoint.load(tmp_path / name).model

    with pytest.raises(KeyboardInterrupt):
        run(Line(dies_at=6), "broken")
    resumed = Line()
    torch.testing.assert_close(run(resumed, "broken"), run(Line(), "whole"), rtol=0, atol=0)
    assert resumed.calls == 7


def test_a_torch_that_cannot_list_the_cpus_capabilities_trains_in_fp32(monkeypatch):
    monkeypatch.delattr(torch.cpu, "get_capabilities", raising=False)
    with loop.autocast(torch.device("cpu")):
        assert (torch.ones(2, 2) @ torch.ones(2, 2)).dtype == torch.float32


def test_train_locator(cli, shared, data, tmp_path, portrait):
    teacher, output = shared / "models/yunet_n_dynamic.onnx", tmp_path / "locator.onnx"
    done = cli(
        "train-locator", data / "a", "--teacher", teacher, "--steps", 3, "-o", output, "--json"
    )
    assert done.records == [{"locator": str(output)}]
    assert Checkpoint.load(checkpoint_of(output)).step == 3
    assert len(edgefas.Detector(backend="cpu", locator=output).predict(portrait * 0)) == 0
