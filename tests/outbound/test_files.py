"""A copy of a served folder, with another checkpoint in it."""

import pytest

from monitor.domain.errors import Refused
from monitor.outbound.files import folder_beside, put_folder, remove_files


def written(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(name)
    return str(folder / names[0])


def contents(folder):
    return {str(p.relative_to(folder)): p.read_text() for p in folder.rglob("*") if p.is_file()}


def test_the_copy_has_the_new_graph_with_its_data_and_is_removed_with_them(tmp_path):
    written(tmp_path / "day", "net/config.pbtxt", "net/1/model.onnx")
    new = written(tmp_path / "out", "fog.onnx", "fog.onnx.data")
    for _ in range(2):
        put_folder(f"{tmp_path}/day/", new)
    assert contents(tmp_path / folder_beside(new)) == {
        "net/config.pbtxt": "net/config.pbtxt",
        "net/1/model.onnx": "fog.onnx",
        "net/1/fog.onnx.data": "fog.onnx.data",
    }
    remove_files(new, with_folder=False)
    assert list((tmp_path / "out").iterdir()) == []


def test_a_lone_file_stands_for_its_folder(tmp_path):
    put_folder(written(tmp_path, "model.onnx"), new := written(tmp_path / "out", "fog.onnx"))
    assert contents(tmp_path / folder_beside(new)) == {"model.onnx": "fog.onnx"}


@pytest.mark.parametrize("names", [["model.mar"], ["1/model.onnx", "2/model.onnx"]])
def test_it_must_be_clear_which_file_to_replace(tmp_path, names):
    written(tmp_path / "day", *names)
    with pytest.raises(Refused, match=r"should hold one \.onnx file"):
        put_folder(str(tmp_path / "day"), written(tmp_path / "out", "fog.onnx"))
