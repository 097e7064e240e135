from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydicom.dataset import Dataset, FileMetaDataset
from pydicom.uid import ExplicitVRLittleEndian

from tools.cohorts.inputs import find_slides, slide_id
from tools.errors import InputError


def touch(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()


def write_dicom(path, series):
    dataset = Dataset()
    dataset.file_meta = FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
    dataset.SOPClassUID = dataset.SOPInstanceUID = dataset.SeriesInstanceUID = f"1.2.{series}"
    path.parent.mkdir(exist_ok=True)
    dataset.save_as(path, enforce_file_format=True)


def test_a_folder_gives_its_slides_with_ids_as_text(tmp_path):
    touch(tmp_path, "007.svs", "1.50.SVS", "x/é b.ndpi", "._a.svs", "a.txt", "007.mask.png")
    assert [slide.id for slide in find_slides(tmp_path)] == ["007", "1.50", "é b"]


def test_a_dicom_series_is_one_slide(tmp_path):
    for name, series in {"a/1": 1, "a/2": 1, "mixed/p": 2, "mixed/q": 2, "mixed/r": 3}.items():
        write_dicom(tmp_path / f"{name}.dcm", series)
    assert [slide.id for slide in find_slides(tmp_path)] == ["a", "p", "r"]
    assert len(find_slides(sorted(tmp_path.glob("a/*")))) == 1


def test_two_slides_with_one_id_are_refused_but_a_repeat_is_not(tmp_path):
    assert len(find_slides([tmp_path / "a.svs", tmp_path / "a.svs"])) == 1
    with pytest.raises(InputError, match="share the id"):
        find_slides([tmp_path / "a.svs", tmp_path / "b" / "A.ndpi"])


def test_a_table_gives_paths_beside_it_and_a_scale_each(tmp_path):
    (tmp_path / "list.csv").write_text("My slides\n\nPath;MPP\n01.svs;0,25\nb.svs;\n")
    found = find_slides(tmp_path / "list.csv", mpp=0.5)
    assert [(slide.path, slide.mpp) for slide in found] == [
        (tmp_path / "01.svs", 0.25),
        (tmp_path / "b.svs", 0.5),
    ]


@given(st.text(min_size=1, max_size=12))
def test_an_id_never_leaves_the_output_folder(name):
    folder = Path("/out") / slide_id(Path(f"{name}.svs"))
    assert folder.resolve().parent == Path("/out")
