"""Finding the files that settings name."""

from pathlib import Path

import pybullet_data

from env.spec import InputError

_PACKAGE = Path(__file__).resolve().parent
# A wheel carries args/ and data/ inside the package; a checkout has them beside it.
PRESETS = _PACKAGE / "presets" if (_PACKAGE / "presets").is_dir() else _PACKAGE.parent


def find(name: str | Path, named_in: Path | None = None) -> Path:
    """Look in the working folder, beside `named_in`, in the presets, then in `pybullet_data`."""
    beside = [named_in.parent] if named_in else []
    folders = [Path(), *beside, PRESETS, Path(pybullet_data.getDataPath())]
    candidates = [folder / Path(name).expanduser() for folder in folders]
    for candidate in candidates:
        # A TensorFlow checkpoint is named by the prefix of its files.
        if candidate.exists() or Path(f"{candidate}.index").exists():
            return candidate
    tried = ", ".join(dict.fromkeys(str(candidate.absolute()) for candidate in candidates))
    raise InputError(f"{name}: no such file; tried {tried}")
