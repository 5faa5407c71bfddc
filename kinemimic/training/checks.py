"""Whether a scene can be learned."""

from env.motion import checks
from env.scene import Scene
from env.spec import InputError, log
from env.tasks.amp.getting_up import falls_in_force


def check_trainable(scene: Scene) -> None:
    """Refuse a scene that cannot be learned, and warn of what will make it hard."""
    character = scene.character
    if not any(joint.kp for joint in character.joints):
        raise InputError(
            "the character has no PD gains; name its controller with --char_ctrl_files"
        )
    for clip, fall_bodies in zip(scene.clips, falls_in_force(scene), strict=True):
        for problem in checks.check_clip(character, clip):
            if problem.fatal:
                raise InputError(f"{clip.name}: {problem.message}")
            log.warning("%s: %s", clip.name, problem.message)
        banned = [b for b in checks.certain_contacts(character, clip) if fall_bodies[b]]
        if banned:
            log.warning(
                "%s itself puts %s on the ground, which would end its episodes; take %s out of "
                "--fall_contact_bodies",
                clip.name,
                ", ".join(character.names[body] for body in banned),
                " ".join(map(str, banned)),
            )
