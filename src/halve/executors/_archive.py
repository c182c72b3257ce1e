"""A trial's state folder as bytes, for workers that share no disk with the run."""

import io
import os
import zipfile
from pathlib import Path
from typing import NoReturn


def zipped(folder: Path) -> bytes:
    """Links are followed, since their targets stay behind."""
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", strict_timestamps=False) as archive:
        for parent, folders, files in os.walk(folder, onerror=_raise, followlinks=True):
            for path in (Path(parent, name) for name in folders + files):
                if path.is_file() or path.is_dir():
                    archive.write(path, path.relative_to(folder))
    return file.getvalue()


def unzip(data: bytes, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        for member in archive.infolist():
            path = archive.extract(member, folder)
            if executable := member.external_attr >> 16 & 0o111:  # zipfile stores modes, but restores none
                os.chmod(path, os.stat(path).st_mode | executable)


def _raise(error: OSError) -> NoReturn:
    raise error
