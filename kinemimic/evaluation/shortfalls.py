"""Why a simulated motion falls short of its clip, and what to do about it."""

from __future__ import annotations

from typing import TYPE_CHECKING

from env.motion.checks import check_clip
from kinemimic.evaluation.path_error import MOST_JOINT_ERROR_CM, MOST_ROOT_ERROR_CM
from kinemimic.evaluation.script import Script
from kinemimic.evaluation.simulation import Simulated

if TYPE_CHECKING:
    from kinemimic.policy.policy import Policy

_BLAMED_SECONDS = 5.0  # after a push
_HELD_SURVIVAL = 0.95


def explain(policy: Policy, script: Script, rollout: Simulated) -> str | None:
    """None if it does not."""
    fault = fault_of(rollout, policy.scene.clips[0].loops)
    return fault and f"{fault}. {_cause(policy, script, rollout)}"


def fault_of(rollout: Simulated, loops: bool) -> str | None:
    """A loop has no place to be, so its drift is no fault."""
    if rollout.fell_at is not None:
        return f"the character fell after {rollout.fell_at:.2f} s, and the motion shows that"
    if rollout.errors.get("root_error_cm", 0) >= MOST_ROOT_ERROR_CM and not loops:
        return f"the character drifts over {MOST_ROOT_ERROR_CM:g} cm from the clip's path"
    if rollout.errors.get("joint_error_cm", 0) >= MOST_JOINT_ERROR_CM:
        return f"the joints are over {MOST_JOINT_ERROR_CM:g} cm from the clip's"
    return None


def _cause(policy: Policy, script: Script, rollout: Simulated) -> str:
    scene, clip, fell_at = policy.scene, policy.scene.clips[0], rollout.fell_at
    since, until = (
        (0.0, rollout.clip.seconds) if fell_at is None else (fell_at - _BLAMED_SECONDS, fell_at)
    )
    if pushes := [push for push in script.pushes if since <= push.time <= until]:
        push = max(pushes)
        return f"That follows the {'box' if push.is_box else 'push'} at {push.time:g} s"
    if scene.episode.enable_rand_perturbs and scene.episode.perturb_time_min is not None:
        return "It is pushed at random; --enable_rand_perturbs false stops that"
    if changed := [key for key in policy.changed_keys if key != "motion_file"]:
        return f"The policy was not trained with this --{' or --'.join(changed)}"
    if fell_at and fell_at > clip.seconds and not (clip.loops or script.acts):
        return f"The clip is over at {clip.seconds:.2f} s; give fewer --seconds"
    assist = "" if rollout.assistance or not rollout.errors else ", or add --assist true"
    if "motion_file" in policy.changed_keys:
        faults = "".join(f"{clip.name}: {p.message}. " for p in check_clip(scene.character, clip))
        return f"{faults}The policy was not trained on {clip.name}: train on it{assist}"
    survival = policy.training.get("survival_rate", 0.0)
    if survival >= _HELD_SURVIVAL and fell_at:
        remedy = assist and "; --assist true carries it through"
        return f"That is rare, since {survival:.0%} of the policy's test survived{remedy}"
    return f"Train for longer{assist}"
