"""Who performs a take: a general policy, in a scene of that take alone."""

from dataclasses import replace
from pathlib import Path

from env import engines
from env.character.model import Character
from env.formats.motion_file import is_take
from env.mdp.layouts import GENERAL_LAYOUTS
from env.motion.checks import check_clip
from env.motion.clips import Clip
from env.retarget.importer import Options, import_take
from env.retarget.repairs import BEYOND_REPAIR
from env.spec import InputError, log
from kinemimic.config import policies, scenes, starts
from kinemimic.config.settings import CutSettings
from kinemimic.config.values import Config
from kinemimic.evaluation.score_rules import with_falls_of_clips
from kinemimic.policy.policy import Policy

_HUMANOID = "data/policies/humanoid3d_general.pt"


def general_policy(config: Config) -> Policy:
    """The one in `--model_files`, or else the shipped one that suits the character."""
    values = {k: x for k, x in config.values.items() if k not in CutSettings.model_fields}
    if "model_files" not in config:
        character = scenes.load_character(config)
        shipped = starts.shipped_for(character) if character.has_servos else _HUMANOID
        if not shipped:
            raise InputError(
                f"no general policy is shipped for {config.find('character_files')} with these "
                "motors; train one on a folder of takes, and give it as --model_files"
            )
        values["model_files"] = shipped
    policy = policies.fit_policy(replace(config, values=values))
    if policy.scene.task.observation_layout not in GENERAL_LAYOUTS:
        raise InputError(
            f"{policy.path} knows only its own clips, which `export` writes; leave out "
            "--model_files, or give a policy that was trained on a library"
        )
    return for_a_search(policy, config)


def for_a_search(policy: Policy, config: Config) -> Policy:
    """On simd, unless that cannot simulate it or another engine is asked for."""
    scene = policy.scene.on_engine("simd")
    if "engine" in config or engines.obstacle(scene.character, scene.physics):
        return policy
    return replace(policy, scene=scene)


def on_take(policy: Policy, config: Config, path: Path, options: Options) -> Policy:
    """With `options.build`, its body becomes the performer's. A clip is for the body as it is."""
    character, clip = _read(policy.scene.given_character, config, path, options)
    scene = replace(policy.scene, given_character=character, clips=(clip,))
    for problem in check_clip(scene.character, clip):
        if problem.fatal:
            raise InputError(f"{path}: {problem.message}")
    return replace(policy, scene=with_falls_of_clips(scene))


def _read(
    character: Character, config: Config, path: Path, options: Options
) -> tuple[Character, Clip]:
    if not is_take(path):
        once = replace(config, values={**config.values, "loop": "none"})
        clip, *others = scenes.load_clips(once, character, path=path)
        if others:
            raise InputError(f"{path} holds {len(others) + 1} clips; name one, or a folder of them")
        return character, clip
    imported = import_take(path, character, options, scenes.stand_in())
    for repair in imported.repairs:
        if repair.kind in BEYOND_REPAIR:
            log.warning("%s: %s", path, repair.message)
        elif repair.kind in ("body", "speed"):
            log.info("%s: %s", path, repair.message)
    return imported.model.character, imported.clip
