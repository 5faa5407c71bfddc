"""What just happened in the viewer, as a file for the browser to download."""

from __future__ import annotations

import tempfile
from pathlib import Path
from typing import TYPE_CHECKING

from env.formats.gltf import glb_bytes
from env.rigs.files import output_suffix
from env.spec import InputError, log

if TYPE_CHECKING:
    from kinemimic.viewer.simulation import Simulation

_STEM = "kinemimic"


def animation_file(simulation: Simulation) -> tuple[str, bytes] | None:
    """A name and the content: the rig that is shown, or else the character and the box."""
    if not (motion := simulation.motion()):
        return None
    if not simulation.figure:
        return f"{_STEM}.glb", glb_bytes(simulation.character, *motion)
    rig = simulation.figure.rig
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, _STEM + output_suffix(rig.path))
        try:
            rig.write(path, motion[0])
        except InputError as error:  # as when its file has gone; the viewer need not end
            log.warning("The animation cannot be saved: %s", error)
            return None
        return path.name, path.read_bytes()
