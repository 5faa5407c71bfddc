"""Make a take physical with no training: to a file, by the folder, or in the viewer.

kinemimic perform my_take.bvh --out result.bvh
kinemimic perform my_take.bvh --rig hero.glb --push 2:250:left --out result.glb
kinemimic perform takes/ --out results/
kinemimic perform my_take.bvh
"""

from __future__ import annotations

import os
from functools import partial
from pathlib import Path

from env.formats.files import user_path
from env.spec import InputError, log
from kinemimic.commands import Outcome
from kinemimic.commands.performer import Performer, PerformSettings
from kinemimic.commands.rigs import RigSettings, check_suffix
from kinemimic.commands.watching import ViewerSettings, plan_recording, record, view
from kinemimic.config.script import CueSettings, load_script
from kinemimic.config.settings import OutputSettings, SeedSettings
from kinemimic.config.values import Config
from kinemimic.training import launch

_SUFFIXES = ".bvh", ".glb", ".txt", ".csv", ".npz"

SETTINGS = (PerformSettings, CueSettings, RigSettings, ViewerSettings, SeedSettings, OutputSettings)
COMMON = """out format fps start end rig push throw_box
    character_files height animation record overwrite"""
OPERANDS = "TAKE|FOLDER"


def run(config: Config) -> Outcome:
    if len(config.operands) != 1:
        raise InputError("perform takes one take or folder: perform TAKE.bvh --out RESULT.bvh")
    source, settings = user_path(config.operands[0]), config.build(PerformSettings)
    source.stat()  # a missing one is named as such
    with launch.importing_quickly():
        from kinemimic.commands import perform_folder

    if settings.out is None:
        takes = perform_folder.takes_in(config, source) if source.is_dir() else [source]
        return _watch(config, takes)
    if "record" in config:
        raise InputError("give --out or --record, not both; the same seed gives the same result")
    out = user_path(settings.out)
    if source.is_dir():
        return perform_folder.run(config, source, out)
    if out.suffix.lower() not in _SUFFIXES or os.path.isdir(out):
        raise InputError(f"--out {out}: name a {', '.join(_SUFFIXES[:-1])} or .npz file")
    check_suffix(config, out)
    result = Performer(config).write(source, out, _announce_training)
    if warning := result.pop("warning"):
        log.warning("%s", warning)
    return Outcome("\n".join(result.pop("lines")), result, int(bool(warning)))


def _announce_training(_: float, doing: str) -> None:
    if doing.startswith("training"):
        log.info("The search is lost, and is %s", doing)


def _watch(config: Config, takes: list[Path]) -> Outcome:
    from kinemimic.viewer import live

    performer, settings = Performer(config), config.build(ViewerSettings)
    show = partial(live.show_takes, takes=takes)
    if settings.record and len(takes) > 1:
        raise InputError("--record holds one take; name one of the folder's")
    if len(takes) == 1:  # bad input is refused before there is a page
        playback = performer.playback(takes[0], _announce_training)
        if recording := plan_recording(settings, playback):
            return record(recording, playback)
        return view(settings, partial(show, perform=lambda *_: playback))
    load_script(config, performer.policy.scene)  # likewise a bad key
    return view(settings, partial(show, perform=performer.playback))
