"""Which contacts with the ground are falls: as the keys say, or else as each clip shows."""

from __future__ import annotations

import filecmp
import logging
from dataclasses import replace

from env import clip_checks
from env.scene import Scene
from env.spec import InputError
from kinemimic.config.words import Arguments

log = logging.getLogger("kinemimic")

KEYS = ("fall_contact_bodies", "enable_char_contact_fall")
_NAMED_CLIPS = 5


def replaces_clip(arguments: Arguments) -> bool:
    """Whether a typed clip is another than the arg file's, of which that file's falls speak."""
    key = "motion_file"
    if not (arguments.on_command_line(key) and key in arguments.in_file):
        return False
    try:
        typed, own = arguments.find(key), Arguments({key: arguments.in_file[key]}).find(key)
    except InputError:
        return True
    return not (typed.samefile(own) or filecmp.cmp(typed, own, shallow=False))


def settle(scene: Scene, arguments: Arguments, stored: Scene | None) -> Scene:
    """`scene` holds the keys as given, and else as `stored`."""
    episode, has_stored_clips = scene.episode, stored and scene.clips is stored.clips
    names_bodies = "fall_contact_bodies" in arguments and episode.fall_contact_bodies
    sets_switch = "enable_char_contact_fall" in arguments
    if names_bodies or (sets_switch and not episode.enable_char_contact_fall):
        if not (sets_switch or has_stored_clips):  # it may be off for the stored clip's sake
            episode = episode.model_copy(update={"enable_char_contact_fall": True})
        clips = tuple(replace(clip, fall_bodies=None) for clip in scene.clips)
        return replace(scene, clips=clips, episode=episode)
    is_kept = stored and all(getattr(episode, key) == getattr(stored.episode, key) for key in KEYS)
    if has_stored_clips and is_kept:
        return scene
    derived, marks = from_clips(scene), scene.fall_bodies
    has_marks = "character_files" in arguments and not stored and marks.any()
    if has_marks and derived.fall_bodies[marks].all() and not replaces_clip(arguments):
        return scene  # no clip needs the ground for a body that the character marks
    _announce(derived)
    return derived


def from_clips(scene: Scene) -> Scene:
    """Each clip's falls are the bodies that it keeps off the ground. The keys hold those shared."""
    bodies = set(range(len(scene.character.joints)))
    falls = [bodies - set(clip_checks.ground_contacts(scene.character, c)) for c in scene.clips]
    shared = set.intersection(*falls)
    clips = tuple(
        replace(clip, fall_bodies=None if own == shared else tuple(sorted(own)))
        for clip, own in zip(scene.clips, falls, strict=True)
    )
    keys = {"fall_contact_bodies": tuple(sorted(shared)), "enable_char_contact_fall": bool(shared)}
    return replace(scene, clips=clips, episode=scene.episode.model_copy(update=keys))


def _announce(scene: Scene) -> None:
    differ = any(clip.fall_bodies is not None for clip in scene.clips)
    shown = scene.clips[: _NAMED_CLIPS if differ else 1]
    for clip, falls in zip(shown, scene.fall_bodies_by_clip, strict=False):
        log.info(
            "From the clip%s, these may touch the ground: %s "
            "(--fall_contact_bodies overrides this)",
            f" {clip.name}" * differ,
            ", ".join(n for n, fall in zip(scene.character.names, falls, strict=True) if not fall),
        )
