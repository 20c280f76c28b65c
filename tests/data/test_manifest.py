import csv
import io
import tempfile
import unicodedata
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from reidbridge import UserError
from reidbridge.data.crops import SPLITS
from reidbridge.data.readers.manifest import Manifest
from reidbridge.tables import MAX_TABLE_BYTES
from support import IDM, KRC, assert_same_weights, refusal, results, train

CLEAN = (
    "path,identity,camera,split\n"
    "crops/a.jpg,007,Entrée,train\n"
    "crops/é b.jpg,7,quai,train\n"
    "crops/c.jpg,Zoë,Entrée,query\n"
    "crops/d.jpg,Zoë,,gallery\n"
)
EXPECTED = [
    [("crops/a.jpg", "007", "Entrée"), ("crops/é b.jpg", "7", "quai")],
    [("crops/c.jpg", "Zoë", "Entrée")],
    [("crops/d.jpg", "Zoë", None)],
]
FORMS = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "letter case": CLEAN.replace("path", " PATH ")
    .replace("train", "Train")
    .replace("query", "QUERY"),
    "blank rows": "\n" + CLEAN.replace("\n", "\n\n,,,\n"),
    "title": "Crops, by path; March\n,,,\n" + CLEAN,
    "backslashes": CLEAN.replace("/", "\\"),
    "extra columns": "".join(f"note,{line},x,\n" for line in CLEAN.splitlines()),
    "spaces and quotes": "".join(
        '"' + line.replace(",", '", "') + '"\n' for line in CLEAN.splitlines()
    ),
    "a note on two lines": "".join(
        f'"see crops/a.jpg\nand, too",{line}\n' if number else f"note,{line}\n"
        for number, line in enumerate(CLEAN.splitlines())
    ),
    "a camera typed in two ways": CLEAN.replace("Entrée,query", "ENTRÉE .,query"),
    "repeated header": CLEAN + "path,identity,camera,split",
}


@pytest.fixture
def read(tmp_path):
    (tmp_path / "crops").mkdir()
    for path, *_ in (row for rows in EXPECTED for row in rows):
        (tmp_path / path).touch()

    def read(text, encoding="utf-8"):
        (tmp_path / "list.csv").write_bytes(text.encode(encoding))
        manifest = Manifest(tmp_path / "list.csv")
        return [
            [
                (Path(c.path).relative_to(tmp_path).as_posix(), *c[1:3])
                for c in manifest.read(split, True)
            ]
            for split in SPLITS
        ]

    return read


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("form", FORMS)
def test_every_form_is_the_clean_data_set(read, form, encoding):
    assert read(FORMS[form], encoding) == EXPECTED


def test_accents_as_macos_writes_them(read):
    assert read(unicodedata.normalize("NFD", CLEAN)) == EXPECTED


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        (".jpg", ".gif", "lines 3, 4: no such file"),
        (",7,", ",,", "line 4: no identity"),
        ("query", "test", "line 5: the split is 'test'"),
        (",query", ",", "line 5: the split is ''"),
        ("Zoë,Entrée", "Zoë,M,Entrée", "line 5: more cells"),
        ("crops/c.jpg", "", "line 5: the path is empty"),
        ("path", "file", "no header with a 'path' column"),
        ("camera", "Cam ID", "'cam id' but none called 'camera'"),
        ("camera", "Camera Name", "'camera name' but none called 'camera'"),
        ("camera", "cam_no", "'cam_no' but none called 'camera'"),
        ("split", "DataSplit", "'datasplit' but none called 'split'"),
        ("split", "usage", "'usage' but none called 'split'"),
        (",7,", ',"7,', "line 4: a quote opens"),
        (",,gallery", ',",gallery', "line 6: a quote opens"),
        (",7,", ",007.0,", "lines 3, 4: the identities '007' and '007.0'"),
        ("Zoë,,", "zoë,,", "lines 5, 6: the identities 'Zoë' and 'zoë'"),
        (",7,", ",(1),", "line 4: the identity '.1.' may be a spreadsheet's -1"),
        ("é b.jpg,7,quai", "a.jpg,7,Entrée", "lines 3, 4: .* again with another identity"),
        ("é b.jpg,7", "a.jpg,007", "lines 3, 4: .* again with another camera"),
        ("split", "identity", "two columns are called 'identity'"),
    ],
)
def test_a_fault_is_refused_with_its_lines(read, old, new, cause):
    with pytest.raises(UserError, match=cause):
        read("Title\n" + CLEAN.replace(old, new))


@pytest.mark.parametrize("last_note", ["short", 'short"', '"short', '6" more'])
@pytest.mark.parametrize("row", ["{note},{path}", "{path},{note}"])
def test_a_stray_quote_cannot_swallow_rows(tmp_path, row, last_note):
    notes = ["", '"tall', "", last_note, ""]
    lines = [row.format(note=note, path=f"{at}.jpg") for at, note in enumerate(notes)]
    for at in range(len(notes)):
        (tmp_path / f"{at}.jpg").touch()
    (tmp_path / "m.csv").write_text("\n".join([row.format(note="note", path="path"), *lines]))
    with pytest.raises(UserError, match="line 3: a quote opens"):
        Manifest(tmp_path / "m.csv").read("train", False)


def test_utf_8_is_not_taken_for_windows_1252(tmp_path):
    rows = "".join(f"crops/{name}.jpg,{name},1,2024-05-01,0.5\n" for name in [*"abc", "\u22121"])
    (tmp_path / "m.csv").write_text(f"path,identity,camera,date,score\n{rows}", "utf-8")
    assert Manifest(tmp_path / "m.csv").rows[-1].crop.identity == "\u22121"


@given(
    st.lists(
        st.text('ab07 ,;"=<é', min_size=1).map(str.strip).filter(bool), min_size=1, max_size=9
    ),
    st.sampled_from(",;\t"),
    st.sampled_from(["utf-8-sig", "utf-16"]),
    st.permutations(["path", "identity", "other"]),
)
def test_what_a_csv_writer_writes_is_read_back(identities, delimiter, encoding, columns):
    text = io.StringIO()
    writer = csv.DictWriter(text, columns, delimiter=delimiter)
    writer.writeheader()
    writer.writerows({"path": "a.jpg", "identity": identity} for identity in identities)
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "list.csv").write_bytes(text.getvalue().encode(encoding))
        assert [row.crop.identity for row in Manifest(Path(folder, "list.csv")).rows] == identities


def test_an_oversized_manifest_is_refused_unread(tmp_path):
    with (tmp_path / "huge.csv").open("wb") as file:
        file.truncate(MAX_TABLE_BYTES + 1)
    assert "limit of 1,024 MB" in refusal(IDM, tmp_path, {"DATASETS.NAMES": tmp_path / "huge.csv"})


def manifest_of(site, name, *folders):
    splits = {"bounding_box_train": "train", "query": "query", "bounding_box_test": "gallery"}
    rows = [
        f"{folder}/{file.name},{file.name[:4]},{file.name[5:7]},{splits[folder]}"
        for folder in folders or splits
        for file in sorted((site / folder).iterdir(), reverse=True)
    ]
    (site / name).write_text("\n".join(["path,identity,camera,split", *rows]))
    return str(site / name)


def test_manifests_train_and_score_as_their_folder_does(site, tmp_path, idm_run):
    test = manifest_of(site, "test.csv", "query", "bounding_box_test")
    run = train(
        IDM,
        tmp_path / "run",
        {"DATASETS.TARGETS": manifest_of(site, "all.csv"), "DATASETS.TESTS": test},
    )
    assert_same_weights(run, idm_run)
    assert results(run)["datasets"][test] == pytest.approx(
        results(idm_run)["datasets"]["small/market"], abs=1e-4
    )


def test_a_manifest_is_a_site_of_a_stream(site, tmp_path, krc_run):
    names = ["small/viper", manifest_of(site, "all.csv"), "small/cuhk03"]
    assert_same_weights(train(KRC, tmp_path / "run", {"DATASETS.NAMES": names}), krc_run)
