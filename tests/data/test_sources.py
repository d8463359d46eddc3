import json

import cv2
import h5py
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edgefas import InputError
from edgefas.data.faces import labelled_face, readable
from edgefas.data.layouts import LAYOUTS
from edgefas.data.media import read_sample
from edgefas.data.samples import Sample, check_subjects, label_named, with_splits
from edgefas.data.sources import load_samples, select

CLEAN = """path,label,split,subject,x,y,w,h
a/1.jpg,live,train,ann,1.5,2,30,40
b/2.jpg,print,val,bo,,,,
"""


def manifest(folder, text, encoding="utf-8"):
    (folder / "m.csv").write_bytes(text.encode(encoding))
    return load_samples([str(folder / "m.csv")])


def touch(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n").replace("/", "\\"),
        CLEAN.replace(",", ";").replace("1.5", "1,5"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , "),
        "Our faces, January\n\n" + CLEAN.replace("\n", "\n,,,\n\n"),
        CLEAN.replace("path,label", "Path,LABEL").replace("live", "Real").replace("val", "Dev"),
    ],
)
def test_a_manifest_as_people_save_it(tmp_path, text):
    assert manifest(tmp_path, text) == [
        Sample(tmp_path / "a/1.jpg", "live", "ann", "m", "train", (1.5, 2, 30, 40)),
        Sample(tmp_path / "b/2.jpg", "print", "bo", "m", "val"),
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "header row"),
        (CLEAN.replace("live", "1"), "line 2: The label '1'"),
        (CLEAN.replace("val", "vol"), "line 3: The split"),
        (CLEAN.replace("1.5", '"1,500"'), "line 2: x is '1,500'"),
        (CLEAN.replace("1.5", "1,5"), "line 2: more cells"),
        (CLEAN.replace(",", ";").replace("1.5;2", "1,5;1.200"), "1.200 is ambiguous"),
        (CLEAN.replace("bo", "Ann"), "'ann' of 'm' is in both train and val"),
        (CLEAN.replace("b/2", "a/1"), "1.jpg is in both"),
        (CLEAN.replace(",val", ","), "others none"),
        (CLEAN.replace("subject", "label"), "twice"),
    ],
)
def test_a_bad_manifest_names_the_cause(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        manifest(tmp_path, text)


def test_folders_named_by_class(tmp_path):
    touch(tmp_path, "Test/Real/ann/1.JPG", "train/print/2.mp4", "train/print/._2.mp4", "notes.txt")
    found = [(s.label, s.split, s.position) for s in load_samples([str(tmp_path)], 2)]
    assert found == [("live", "test", None), ("print", "train", 0.25), ("print", "train", 0.75)]


NAMES = [
    ("oulu-npu", "Train_files/1_1_01_1.avi", "live", "train", "1"),
    ("oulu-npu", "Dev_files/Dev_files/1_1_21_4.avi", "replay", "val", "21"),
    ("oulu-npu", "Test_files/6_3_36_2.avi", "print", "test", "36"),
    ("casia-fasd", "train_release/1/HR_1.avi", "live", "train", "train-1"),
    ("casia-fasd", "test_release/1/5.avi", "print", "test", "test-1"),
    (
        "replay-attack",
        "devel/real/client003_session01_webcam_authenticate_adverse_1.mov",
        "live",
        "val",
        "3",
    ),
    (
        "replay-attack",
        "train/attack/hand/attack_highdef_client001_session01_highdef_photo_adverse.mov",
        "replay",
        "train",
        "1",
    ),
    (
        "replay-attack",
        "test/attack/fixed/attack_print_client009_session01_highdef_photo_adverse.mov",
        "print",
        "test",
        "9",
    ),
    ("msu-mfsd", "scene01/real/real_client002_android_SD_scene01.mp4", "live", "train", "2"),
    (
        "msu-mfsd",
        "scene01/attack/attack_client001_laptop_SD_printed_photo_scene01.mov",
        "print",
        "test",
        "1",
    ),
    ("siw", "Test/spoof/003/003-1-3-2-1.m.mov", "replay", "test", "3"),
    ("rose-youtu", "9/Vm_NT_ZTE_wg_E_15_153.mp4", "replay", "train", "9"),
    ("rose-youtu", "13/4_Mc_T_HS_g_E_4_1.mp4", "mask", "test", "13"),
    ("wmca", "face-station/01.02.18/035_01_000_0_00.hdf5", "live", None, "35"),
    ("wmca", "face-station/01.02.18/500_01_000_3_10.hdf5", "replay", None, "500"),
    ("wmca", "face-station/01.02.18/501_01_035_1_13.hdf5", "mask", None, "501"),
    ("hkbu-mars", "attack/09/03_03_9.avi", "mask", None, "9"),
    ("suhifimask", "Data/G05_S30_C3_E03_T2022/id_-1/120_43_0.jpg", "live", None, "43"),
    ("suhifimask-p3", "Data/G05_S30_C3_E03_T2022/id_4/120_43_7.jpg", "spoof", "val", "val-43"),
    ("celeba-spoof", "Data/train/12/spoof/000003.jpg", "replay", "train", "12"),
    ("celeba-spoof", "Data/train/12/spoof/000004.png", "spoof", "train", "12"),
    ("nuaa", "ImposterRaw/0001/0001_00_00_01_0.jpg", "print", None, "1"),
]


@pytest.mark.parametrize(("layout", "name", "label", "split", "subject"), NAMES)
def test_layouts(tmp_path, layout, name, label, split, subject):
    root = tmp_path / "real" / "spoof"  # the folders above must not count
    lists = [f"protocol/CASIA_SuHiFiMask@p3_image_{part}.txt" for part in ("train", "dev", "test")]
    touch(root, name, *lists, "metas/intra_test/train_label.json")
    (root / lists[1]).write_bytes(f"CASIA_SuHiFiMask/{name} 7\r\n".encode())
    labels = {"Data/train/12/spoof/000003.jpg": [0] * 40 + [9, 1, 1, 1]}
    (root / "metas/intra_test/train_label.json").write_text(json.dumps(labels))
    (sample,) = load_samples([f"{layout}={root}"], 1)
    assert (sample.label, sample.split, sample.subject, sample.source) == (
        label,
        split,
        subject,
        layout,
    )
    assert {row[0] for row in NAMES} == set(LAYOUTS)


def test_enrolment_clips_are_not_used(tmp_path):
    touch(tmp_path, "enroll/train/client001_session01_webcam_enroll_adverse_1.mov")
    with pytest.raises(InputError, match="Nothing in"):
        load_samples([f"replay-attack={tmp_path}"])


def test_video_and_hdf5_frames(tmp_path):
    frames = [np.full((32, 48, 3), (20 * i, 100, 200), np.uint8) for i in range(10)]
    writer = cv2.VideoWriter(str(tmp_path / "a.avi"), cv2.VideoWriter.fourcc(*"MJPG"), 10, (48, 32))
    with h5py.File(tmp_path / "a.hdf5", "w") as file:
        for index, frame in enumerate(frames):
            writer.write(frame)
            file[f"Frame_{index}/array"] = frame[..., ::-1].transpose(2, 0, 1)
    writer.release()
    for name in ("a.avi", "a.hdf5"):
        image = read_sample(Sample(tmp_path / name, "live", "a", position=0.75, turns=1))
        np.testing.assert_allclose(image, np.rot90(frames[7]), atol=5)


def test_broken_rows_are_skipped_counted_and_reported(tmp_path, caplog):
    cv2.imwrite(str(tmp_path / "good.png"), np.zeros((9, 9, 3), np.uint8))
    touch(tmp_path, "empty.jpg")
    names = ["good.png", "empty.jpg", "missing.jpg"]
    samples = [Sample(tmp_path / name, "live", "a") for name in names]
    samples.append(Sample(tmp_path / "good.png", "live", "a", box=(0, 0, 0, 0)))
    assert [sample for sample, _ in readable(samples, "")] == samples[:1]
    assert "Skipped 3" in caplog.text and "missing.jpg" in caplog.text


@given(st.integers(2, 30), st.integers(2, 30), st.booleans())
def test_held_out_subjects_never_overlap_and_both_splits_have_both_classes(
    live, attacks, same_people
):
    samples = [
        Sample(
            f"{label}{person}-{frame}", label, f"{person}" if same_people else f"{label}{person}"
        )
        for label, people in (("live", live), ("print", attacks))
        for person in range(people)
        for frame in range(2)
    ]
    split = with_splits(samples)
    check_subjects(split)
    assert len({(sample.label, sample.split) for sample in split}) == 4


def test_selecting():
    samples = [
        Sample("1", "live", "", "a"),
        Sample("2", "mask", "", "a"),
        Sample("3", "live", "", "b"),
    ]
    assert select(samples, ["A"], ["mask"]) == samples[:1]
    with pytest.raises(InputError, match="sources are: a, b"):
        select(samples, [], ["c"])


def test_a_label_with_no_box_is_the_largest_faces():
    found = np.float32([[0, 0, 50, 50], [99, 0, 90, 90]])
    assert labelled_face(Sample("a", "live", "a"), found) == 1
    assert labelled_face(Sample("a", "live", "a", box=(2, 2, 50, 50)), found) == 0


@pytest.mark.parametrize("word", ["Live.", " REAL ", "\uff4c\uff49\uff56\uff45", "live\u00a0"])
def test_a_stray_mark_does_not_make_live_an_attack(word):
    assert label_named(word) == "live"
    with pytest.raises(InputError, match="hidden character"):
        label_named(f"{word}\u200b")
