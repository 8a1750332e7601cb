"""NumPy archives from anyone: no pickle, and no more memory than the limit."""

import math
import tokenize
import zipfile
import zlib
from pathlib import Path
from typing import IO, Any

from numpy.lib import format as npy
from numpy.typing import NDArray

MAX_ARRAYS = 100
_DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    tokenize.TokenError,
    EOFError,
    NotImplementedError,
    OverflowError,
    RuntimeError,
    SyntaxError,
    TypeError,
    ValueError,
)


def read_arrays(path: Path, max_bytes: int, max_ratio: float = math.inf) -> dict[str, NDArray[Any]]:
    """The arrays of an .npz file, or an .npy file's as "values".

    They may take `max_bytes`, and `max_ratio` times the size of the file.
    """
    with path.open("rb") as file:
        size = path.stat().st_size
        try:
            if path.suffix.lower() == ".npy":
                return {"values": _read(file, min(size, max_bytes))}
            with zipfile.ZipFile(file) as archive:
                members = archive.infolist()
                _check(members, min(max_bytes, max_ratio * size))
                return {
                    member.filename.removesuffix(".npy"): _read(
                        archive.open(member), member.file_size
                    )
                    for member in members
                }
        except (OSError, *_DAMAGE) as error:
            raise ValueError(f"{path}: not a usable NumPy file ({str(error)[:200]})") from None


def _check(members: list[zipfile.ZipInfo], max_bytes: float) -> None:
    if len(members) > MAX_ARRAYS:
        raise ValueError(f"it holds over {MAX_ARRAYS} arrays")
    if any(m.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for m in members):
        raise ValueError("it is compressed in a way that NumPy does not write")
    if (size := sum(member.file_size for member in members)) > max_bytes:
        raise ValueError(f"it unpacks to {size:,} bytes, past the limit of {max_bytes:,.0f}")


def _read(file: IO[bytes], size: int) -> NDArray[Any]:
    """Check that the header asks for no more memory than the data fills."""
    read_header = npy.read_array_header_1_0
    if npy.read_magic(file) != (1, 0):
        read_header = npy.read_array_header_2_0
    shape, _, dtype = read_header(file)
    if dtype.hasobject:
        raise ValueError("it holds pickled objects")
    if math.prod(shape) * max(1, dtype.itemsize) > size:
        raise ValueError("an array is cut short")
    file.seek(0)
    return npy.read_array(file, allow_pickle=False)
