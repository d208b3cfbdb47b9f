"""One .npz file of arrays and a JSON description of the rest, with no pickle."""

import json
import os
import secrets
from pathlib import Path

import numpy as np

from .records import NewerFileError, decoded, encoded
from .schema import RESULT, VERSION, Saved
from .values import Reader, Writer
from .version1 import upgraded


def write(result: Saved, path: str | os.PathLike[str]) -> None:
    writer, target = Writer(), Path(path).resolve()
    description = {"version": VERSION, **encoded(result, RESULT, writer)}
    text = np.frombuffer(json.dumps(description).encode(), np.uint8)
    draft = target.with_name(f".{secrets.token_hex(8)}.tmp")
    try:
        with draft.open("xb") as file:
            np.savez(file, pqtr=text, **writer.arrays)
            file.flush()
            os.fsync(file.fileno())
        if target.exists():
            draft.chmod(target.stat().st_mode)
        draft.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None
    finally:
        draft.unlink(missing_ok=True)


def read(path: str | os.PathLike[str]) -> Saved:
    with Path(path).open("rb") as file:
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
