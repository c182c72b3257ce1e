import os

from halve.executors._payload import unzip, zipped


def test_saved_state_travels_with_its_empty_folders_and_execute_bits(tmp_path):
    (tmp_path / "here" / "empty").mkdir(parents=True)
    (tmp_path / "here" / "solver").write_text("#!/bin/sh")
    (tmp_path / "here" / "solver").chmod(0o755)
    unzip(zipped(tmp_path / "here"), tmp_path / "there")
    assert (tmp_path / "there" / "empty").is_dir()
    assert os.access(tmp_path / "there" / "solver", os.X_OK)
