"""No attack is taken as live for its name, and no live face as an attack."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from edgefas import InputError
from edgefas._helpers.labels import label_named
from edgefas.data.sources import load_samples
from tests.data.test_sources import touch

LIVE_NAMES = [
    *("bona-fide", "real face", "Bona_Fide", "RealFaces", "realfaces", "0_live", "live2"),
    *("genuine-users", "ClientRaw", "non-spoof", "no_attacks", "live (outdoor)", "real_videos"),
]


@pytest.fixture(autouse=True)
def _in_a_project(tmp_path, monkeypatch):
    (tmp_path / "face-anti-spoofing").mkdir()
    monkeypatch.chdir(tmp_path / "face-anti-spoofing")


@pytest.fixture
def here(tmp_path):
    return tmp_path / "face-anti-spoofing"


def labels(source, **options):
    return {sample.label for sample in load_samples(source, 1, **options)}


@pytest.mark.parametrize("name", LIVE_NAMES)
def test_words_for_live(here, name):
    touch(here, f"data/{name}/1.jpg", "data/print/2.jpg")
    assert [sample.label for sample in load_samples("data")].count("live") == 1


@pytest.mark.parametrize(
    ("name", "label"),
    [
        *((name, "spoof") for name in ("Attacks", "fake faces", "not live", "nonlive", "unreal")),
        *((name, name) for name in ("olive", "cereal box", "photo", "attack 2", "realistic mask")),
    ],
)
def test_words_for_attacks(name, label):
    assert label_named(name) == label


@pytest.mark.parametrize(
    "name", ["real mask", "live_replay", "real doll", "photo of real face", "positive", "monday"]
)
def test_a_name_that_could_be_either_is_refused(name):
    with pytest.raises(InputError, match=name):
        label_named(name)


@given(
    st.sampled_from(LIVE_NAMES[:9]),
    st.sampled_from(["spoof", "Attack", "fakes", "printed", "REPLAY", "mask"]),
    st.sampled_from(["{} {}", "{}_{}", "{1}-{0}", "{1}.{0}"]),
)
def test_an_attacks_word_never_gives_live(live, attack, pattern):
    with pytest.raises(InputError):
        label_named(pattern.format(live, attack))


@pytest.mark.parametrize(
    ("source", "file"),
    [
        ("spoof/clip1.mp4", "spoof/clip1.mp4"),
        ("attacks/monday", "attacks/monday/1.jpg"),
        ("Print Attacks/ann/day1/a.mp4", "Print Attacks/ann/day1/a.mp4"),
        ("replays_john/live.mp4", "replays_john/live.mp4"),
        ("wax/a.mp4", "wax/a.mp4"),
        ("footage", "footage/door_attack.mp4"),
        ("footage", "footage/DoorReplay2.mp4"),
        ("footage", "footage/myspoof.jpg"),
        ("live", "live/fake1.jpg"),
        ("site", "site/live/ann/printed.jpg"),
        ("site", "site/live/spoof/1.jpg"),
    ],
)
def test_attack_footage_is_not_taken_as_live(here, source, file):
    touch(here, file)
    for given_as in (source, here / source):
        with pytest.raises(InputError, match=f"(?s)taken as live.*{file}"):
            labels(given_as, loose="live", attacks=["Wax"])


def test_nor_from_within_its_folder_or_through_a_link(here, monkeypatch):
    touch(here, "spoof/1.mp4", "footage/2.mp4")
    (here / "footage/1.mp4").symlink_to(here / "spoof/1.mp4")
    monkeypatch.chdir("spoof")
    for source in ("1.mp4", "../footage", "../footage/1.mp4"):
        with pytest.raises(InputError, match=r"1\.mp4"):
            labels(source, loose="live")


@pytest.mark.parametrize(
    ("source", "file", "label"),
    [
        ("footage", "footage/a.mp4", "live"),
        ("sprint 3/fingerprint_reader.mp4", "sprint 3/fingerprint_reader.mp4", "live"),
        ("no_mask.mp4", "no_mask.mp4", "live"),
        ("replay-attack/real/a.mp4", "replay-attack/real/a.mp4", "live"),
        ("live", "live/ann/a.mp4", "live"),
        ("attacks", "attacks/monday/a.mp4", "spoof"),
        ("attacks", "attacks/wax/a.mp4", "wax"),
        ("door_attack.mp4", "door_attack.mp4", "spoof"),
    ],
)
def test_footage_whose_name_is_plain(here, source, file, label):
    touch(here, file)
    assert labels(source, loose="live") == labels(here / source, loose="live") == {label}
