import re
import shutil

from support import IDM, invoke, refusal, refuses, succeeds, train


def test_a_sound_folder_and_its_suggested_batch(site, tmp_path):
    output = succeeds("check", site)
    for row in (r"train +48 +8 +2 +0", r"query +8 +4 +2 +0", r"gallery +16 +4 +2 +0"):
        assert re.search(row, output)
    batch = re.search(r"SOLVER.IMS_PER_BATCH (\d+)", output)[1]
    assert batch == "64"
    train(IDM, tmp_path / "run", {"DATASETS.NAMES": site, "SOLVER.IMS_PER_BATCH": batch})


def test_flaws_that_do_not_stop_a_run_are_reported(site):
    (site / "bounding_box_train/0001_c1_00.jpg").write_bytes(b"")
    shutil.copy(site / "query/0009_c1_00.jpg", site / "bounding_box_train")
    (site / "query/0010_c1_00.jpg").rename(site / "query/0077_c1_00.jpg")
    output = succeeds("check", site)
    assert re.search(r"1 damaged images will be left out: .*0001_c1_00.jpg", output)
    assert re.search(r"1 training images are also test images, .*train/0009_c1_00.jpg", output)
    assert "1 identities are shared by train and test: 9" in output
    assert re.search(r"1 queries have no match: .*0077_c1_00.jpg", output)


def test_check_and_training_refuse_a_gallery_without_any_query_identity(site, tmp_path):
    for file in (site / "query").glob("00*"):
        file.rename(file.with_name(f"5{file.name[1:]}"))
    message = refusal(IDM, tmp_path / "run", {"DATASETS.TESTS": site})
    assert "no query identity is in the gallery" in message
    assert refuses("check", site) == message


def test_a_bare_tree_is_read_as_unlabelled(site):
    for number, file in enumerate(sorted((site / "query").iterdir())):
        file.rename(file.with_name(f"frame {number}.jpg"))
    assert re.search(r"all +8 +unlabelled +unknown", succeeds("check", site / "query"))


def test_a_file_name_cannot_drive_the_terminal(site):
    (site / "query/\x1b[2Jstray.jpg").touch()
    code, output = invoke("check", site)
    assert code == 1
    assert "\x1b[2J" not in output
    assert r"\x1b[2Jstray.jpg" in output
