"""DeepMimic's stock clips where PyBullet, which carries them, is absent."""

import atexit
import functools
import json
import shutil
import tempfile
from pathlib import Path

from kinemimic.policy.loader import read_file


@functools.cache
def unpack_clip(policy: Path) -> Path:
    """A temporary file of the clip that a shipped policy embeds, to the last digit."""
    clip = read_file(policy).scene["clips"][0]
    rows = zip(clip["durations"].tolist(), clip["poses"].tolist(), strict=True)
    content = {"Loop": "wrap" if clip["loops"] else "none", "Frames": [[t, *p] for t, p in rows]}
    path = Path(tempfile.mkdtemp(prefix="kinemimic_"), f"{policy.stem}.txt")
    atexit.register(shutil.rmtree, path.parent, ignore_errors=True)
    path.write_text(json.dumps(content))
    return path
