"""The container of policies and checkpoints: versioned, checksummed, and free of code."""

import io
import os
import pickle
import zipfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from env.spec import InputError, RunError

MAX_BYTES = 4 * 2**30  # unpacked


class NewerFormatError(InputError):
    """The file is sound, but was written by a later Kinemimic."""


def pack(kind: str, version: int, content: Mapping[str, Any]) -> bytes:
    """`content` is tensors and plain types."""
    import torch

    buffer = io.BytesIO()
    torch.save({"format": f"kinemimic {kind}", "version": version, **content}, buffer)
    return buffer.getvalue()


def save(path: Path, packed: bytes) -> None:
    """A run's file, atomically: `path` is always its old self or the whole new."""
    partial = path.with_name(f".{path.name}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with partial.open("wb") as file:
                file.write(packed)
                file.flush()
                os.fsync(file.fileno())
            os.replace(partial, path)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise RunError(
            f"{path}: cannot be written: {error.strerror}. Earlier files are untouched; "
            "mend the cause, then carry on with --resume true"
        ) from None


def load(
    path: Path,
    kind: str,
    newest_version: int,
    unpickle: Callable[[zipfile.ZipFile], Any] | None = None,
) -> dict[str, Any]:
    """Read what `save` wrote, without running any code from the file. Unless `unpickle` is given,
    torch does, onto the CPU."""
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(entry.file_size for entry in archive.infolist()) > MAX_BYTES:
                raise InputError(f"larger than the limit of {MAX_BYTES // 2**30} GB")
            if archive.testzip():  # torch writes a CRC-32 for each entry, but never checks it
                raise InputError("damaged: its checksum does not match; copy it again")
            content = unpickle(archive) if unpickle else _with_torch(path)
    except (FileNotFoundError, IsADirectoryError, PermissionError) as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}") from None
    except pickle.UnpicklingError:
        raise InputError(
            f"{path}: not a Kinemimic {kind}: it holds code, which is not run"
        ) from None
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except Exception:  # a damaged archive fails in many ways, in zipfile, zlib and torch
        raise InputError(f"{path}: truncated, damaged, or not a Kinemimic {kind}") from None
    if not isinstance(content, dict) or content.get("format") != f"kinemimic {kind}":
        raise InputError(f"{path}: a torch file, but not a Kinemimic {kind}")
    version = content.get("version")
    if not isinstance(version, int) or version > newest_version:
        raise NewerFormatError(
            f"{path}: its format version is {version}, and this Kinemimic reads up to "
            f"{newest_version}; upgrade Kinemimic"
        )
    return content


def _with_torch(path: Path) -> Any:
    import torch

    return torch.load(path, map_location="cpu", weights_only=True)


def swap_arrays(value: Any) -> Any:
    """NumPy arrays become tensors, which load without unpickling code, and tensors arrays."""
    import torch

    if isinstance(value, Mapping):
        return {key: swap_arrays(item) for key, item in value.items()}
    if isinstance(value, list):
        return [swap_arrays(item) for item in value]
    if isinstance(value, np.ndarray):
        return torch.tensor(value)
    return value.numpy() if isinstance(value, torch.Tensor) else value
