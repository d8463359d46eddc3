import json
import shutil

import pytest
import torch

from edgefas.pipeline.locator import BUILT_IN
from edgefas.training.checkpoint import Checkpoint
from edgefas.training.descent import describe_descent
from edgefas.training.recipe import load_recipe


def test_the_site_recipe_has_no_research_only_ancestor():
    backbone, teacher, locator = describe_descent(load_recipe("site"), "yunet")
    assert "dinov2" in backbone and "apache-2.0" in backbone
    assert teacher == "Teacher: None." and "MIT" in locator and "WIDER FACE" in locator


def test_the_starter_recipe_names_both_stages():
    first, second, teacher, locator = describe_descent(load_recipe("starter"), None)
    assert "resnet18" in first and "non-commercial" in first and "dinov2" in second
    assert "second stage" in teacher and "research only" in locator


def test_a_locator_is_known_by_its_content(tmp_path, shared):
    recipe = load_recipe("site")
    for source, expected in (
        (BUILT_IN, "research only"),
        (shared / "models/face_detection_yunet_2023mar.onnx", "MIT"),
        (shared / "models/yunet_s_dynamic.onnx", "not known"),
    ):
        shutil.copyfile(source, tmp_path / "mine.onnx")
        assert expected in describe_descent(recipe, tmp_path / "mine.onnx")[-1]


def test_a_teachers_own_teacher_is_named(tmp_path):
    settings = load_recipe("teacher", [f"teacher.checkpoint={tmp_path / 'gone'}"])
    identity = json.dumps({"recipe": settings.model_dump(mode="json")})
    Checkpoint(identity, 1, {"weight": torch.ones(1)}, {}).save(tmp_path / "big")
    student = load_recipe("single", [f"teacher.checkpoint={tmp_path / 'big'}"])
    teacher = describe_descent(student, None)[1]
    assert "`big`" in teacher and "dinov2" in teacher and "taught by `gone`" in teacher
    assert str(tmp_path) not in teacher


@pytest.mark.parametrize(
    ("written", "changes", "expected"),
    [("", [], "door"), ("starter", [], "door"), ("lobby", [], "lobby"), ("", ["name=a"], "a")],
)
def test_a_model_is_named_after_its_file_unless_the_user_names_it(
    tmp_path, written, changes, expected
):
    (tmp_path / "r.yaml").write_text(f"schedule: {{steps: 1}}\n{written and f'name: {written}'}")
    assert load_recipe(str(tmp_path / "r.yaml"), changes, "door").name == expected
