"""Which format a file has, told from its content and not from its name."""

import io
import zipfile
from pathlib import Path

from tonebench.errors import InputError
from tonebench.tables.arrays import read_numpy, read_parquet
from tonebench.tables.delimited import read_delimited
from tonebench.tables.encoding import decode
from tonebench.tables.grid import MAX_BYTES, HeaderScore, RawTable, check_size
from tonebench.tables.json_rows import is_json, read_json
from tonebench.tables.workbook import read_workbook, split_sheet
from tonebench.wording import first_line

_UNREAD = {
    b"\xd0\xcf\x11\xe0": "an old or encrypted Excel file. Save it as .xlsx or CSV",
    b"\x1f\x8b": "compressed. Unpack it first",
    b"\x80\x04\x95": "a pickle, which is never opened. Save it as CSV or Parquet",
    b"\x80\x05\x95": "a pickle, which is never opened. Save it as CSV or Parquet",
}


def read_grid(path: Path, header_score: HeaderScore) -> RawTable:
    source, (path, sheet) = str(path), split_sheet(path)
    try:
        with path.open("rb") as file:
            if file.peek(4).startswith(b"PAR1"):
                return read_parquet(path, source)
            check_size(source, size=path.stat().st_size)
            content = file.read() if path.is_file() else file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    check_size(source, size=len(content))  # a pipe has no size until it is read
    for mark, cause in _UNREAD.items():
        if content.startswith(mark):
            raise InputError(f"{source} is {cause}.")
    if content.startswith(b"\x93NUMPY"):
        return read_numpy(content, source)
    if content.startswith(b"PK\x03\x04"):
        return _zipped(content, source, sheet, header_score)
    text = decode(content, source)
    del content
    if is_json(text):
        return read_json(text, source, header_score)
    content = text.encode()
    del text
    return read_delimited(content, source, header_score)


def _zipped(content: bytes, source: str, sheet: str, header_score: HeaderScore) -> RawTable:
    try:
        archive = zipfile.ZipFile(io.BytesIO(content))
    except (zipfile.BadZipFile, NotImplementedError, ValueError) as error:
        raise InputError(
            f"{source} is not a readable .xlsx or .npz file: {first_line(error)}."
        ) from error
    check_size(f"{source}, unpacked,", size=sum(part.file_size for part in archive.filelist))
    if all(name.endswith(".npy") for name in archive.namelist()):
        return read_numpy(content, source)
    return read_workbook(archive, content, source, sheet, header_score)
