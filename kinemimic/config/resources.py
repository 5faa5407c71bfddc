"""Finding the files that settings name."""

import importlib.util
import os
from pathlib import Path

from env.formats.files import user_path
from env.spec import InputError

_PACKAGE = Path(__file__).resolve().parent.parent
# A wheel carries args/ and data/ inside the package; a checkout has them beside it.
SHIPPED = _PACKAGE / "shipped" if (_PACKAGE / "shipped").is_dir() else _PACKAGE.parent


def find(name: str | Path, named_in: Path | None = None) -> Path:
    """Look in the working folder, beside `named_in`, in `SHIPPED`, then in `pybullet_data`."""
    path, package = user_path(name), importlib.util.find_spec("pybullet_data")
    folders = [Path(), *([named_in.parent] if named_in else []), SHIPPED]
    folders += [Path(package.origin).parent] if package and package.origin else []
    candidates = [folder / path for folder in folders]
    for candidate in candidates:
        # A TensorFlow checkpoint is named by the prefix of its files.
        if os.path.exists(candidate) or os.path.exists(f"{candidate}.index"):
            return candidate
    policy = SHIPPED / "data/policies" / f"{path.stem}.pt"
    is_stock = path.parent == Path("data/motions") and path.match("humanoid3d_*.txt")
    if is_stock and os.path.exists(policy):
        from kinemimic.motions.stock import unpack_clip  # which imports Numba

        return unpack_clip(policy)
    tried = ", ".join(dict.fromkeys(str(candidate.absolute()) for candidate in candidates))
    raise InputError(f"{name}: no such file; tried {tried}")
