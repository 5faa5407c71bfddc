"""A few seconds of training for a general policy, on one passage of a clip."""

from __future__ import annotations

import time
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from env.environment import CharacterEnv
from env.mdp.layouts import GENERAL_LAYOUTS
from env.retarget.cutting import cut
from env.tasks import make_task
from learning.inference import PlainInference

if TYPE_CHECKING:
    from kinemimic.policy.policy import Policy

AHEAD_SECONDS = 2.5  # that a passage goes on past the moment at which the search was lost
_MARGIN_SECONDS = 0.6  # after it: a policy sees so far, and must not see the clip stop
_SAMPLES = 400_000
# What differs from its own training. Its rewards stay, so that its critic is still right.
_TASK = {
    "library": False,
    "leads": False,
    "start_sampler": "adaptive",
    "start_offset": 0.03,
    "randomization": 0.0,
    "hold_end_frame": 0.0,
}
_AGENT = {
    "batch_size": 4096,
    "minibatch_size": 1024,
    "init_samples": 4096,
    "actor_stepsize": 0.002,
    "noise_start": 0.15,
    "noise_end": 0.06,
    "final_stepsize_share": 0.3,
    "averaged_share": 0.1,
}


def is_possible(policy: Policy) -> bool:
    """Any other goes by the phase of its whole clip, or has no model to learn quickly through."""
    scene, algorithm = policy.scene, policy.config.get("algorithm")
    is_general = scene.task.observation_layout in GENERAL_LAYOUTS and len(scene.clips) == 1
    is_quick = scene.physics.engine == "simd" and algorithm == "first_order" and policy.weights
    return bool(is_general and is_quick and not scene.clips[0].loops)


def train(policy: Policy, start: float, end: float, seed: int) -> Policy:
    """A copy of it, for those seconds of its clip."""
    from learning import job
    from learning.algorithms.first_order import FirstOrderSettings
    from learning.distributed.transport import Group
    from learning.phases import FIRST_PHASE
    from learning.settings import RunSettings

    whole = policy.scene.clips[0]
    end = min(end + _MARGIN_SECONDS, whole.seconds)
    passage = cut(policy.scene.character, whole, min(start, max(end - 1, 0)), end, "none")
    scene = replace(policy.scene, clips=(passage,)).with_task(**_TASK)

    def make_env(purpose: str, count: int) -> CharacterEnv:
        return CharacterEnv(scene, count, "train" if purpose == FIRST_PHASE.name else "test")

    own = {key: x for key, x in policy.config.items() if key in FirstOrderSettings.model_fields}
    agent = FirstOrderSettings(**own | _AGENT)
    run = RunSettings(max_samples=_SAMPLES, test_episodes=1, test_share=1e-4, device="cpu")
    spec, alone = make_task(scene, 1, "train").spec, Group()
    phases = [replace(FIRST_PHASE, is_vectorized=True)]
    work = job.Job(make_env, spec, policy.model, agent, run, seed, phases, keeps_offset_scale=True)
    trainer = job.run(work, alone, job.agree_on_roles(alone, run, 0), _Unsaved(), time.monotonic())
    assert trainer
    weights = trainer.server.model.weights()
    return replace(policy, weights=weights, inference=PlainInference(weights))


class _Unsaved:
    """A trainer's output that keeps nothing."""

    def _drop(self, *_: Any, **__: Any) -> None:
        pass

    write_row = offer_policy = note_spans = save_numbered = save_checkpoint = _drop
