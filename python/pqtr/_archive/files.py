"""One .npz file of arrays and a JSON description of the rest, with no pickle."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from .records import NewerFileError, decoded, encoded
from .schema import RESULT, VERSION, Saved
from .values import Reader, Writer
from .version1 import upgraded


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """A path of the same name to write to. Its files replace old ones only once they are whole."""
    target = Path(path).expanduser().resolve()
    try:
        with TemporaryDirectory(".tmp", ".", target.parent) as folder:
            yield Path(folder, target.name)
            for draft in Path(folder).iterdir():
                with draft.open("rb+") as file:
                    os.fsync(file.fileno())
                if (old := target.with_name(draft.name)).exists():
                    draft.chmod(old.stat().st_mode)
                draft.replace(old)
    except OSError as error:
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None


def write(result: Saved, path: str | os.PathLike[str]) -> None:
    writer = Writer()
    description = {"version": VERSION, **encoded(result, RESULT, writer)}
    text = np.frombuffer(json.dumps(description).encode(), np.uint8)
    with replacing(path) as draft, draft.open("xb") as file:
        np.savez(file, pqtr=text, **writer.arrays)


def read(path: str | os.PathLike[str]) -> Saved:
    with Path(path).expanduser().open("rb") as file:
        try:
            with np.lib.npyio.NpzFile(file) as archive:
                description = json.loads(archive["pqtr"].tobytes())
                if (version := description["version"]) > VERSION:
                    raise NewerFileError(
                        f"has format version {version}, but this pqtr reads up to {VERSION}"
                    )
                arrays = dict(archive)
            if version == 1:
                return upgraded(description, arrays)
            saved: Saved = decoded(description, RESULT, Reader(arrays))
            return saved
        except NewerFileError as error:
            raise ValueError(f"{path} {error}; upgrade pqtr") from None
        except (ImportError, MemoryError):
            raise
        except Exception as error:  # damage can surface in the zip, an array or the description
            message = (
                f"{path} is damaged, or was not saved by pqtr ({type(error).__name__}: {error})"
            )
            raise ValueError(message) from error
