"""Ask a dataset's policy for each change between its skills, and knock it down.

    python scripts/check_skills.py POLICY [--tries 30] [--engine pybullet]

A change is asked for at a random moment. It counts if the character then performs the new skill
for two cycles, with no fall. A knock is a push from a random side. Of those that fell, a character
counts if it is back in the first skill within 8 s of its fall, and keeps that up for 2 s.
"""

import argparse
from contextlib import closing
from itertools import permutations

import numpy as np

import kinemimic
from env.spec import Done
from env.tasks.sequencer import ScriptStep
from kinemimic.evaluation.performance import FIRST_STATE_SPREAD
from kinemimic.evaluation.script import Script, sequencer_of
from kinemimic.policy.policy import Policy

RECOVERY_SECONDS, KEPT_SECONDS = 8.0, 2.0
KNOCK_NEWTONS, KNOCK_SECONDS = (400, 800), 0.2
ASKED_SECONDS = 1.0, 3.0


def trial(policy: Policy, first: int, second: int | None, tries: int) -> tuple[int, int]:
    """Successes and tries, of a change to `second`, or with None of getting up."""
    scene, rng = policy.scene, np.random.default_rng([first, 99 if second is None else second])
    rate, wanted = scene.physics.control_rate, first if second is None else second
    moments = (rng.uniform(*ASKED_SECONDS, tries) * rate).astype(int)
    angles = rng.uniform(0, 2 * np.pi, tries)
    forces = np.column_stack([np.cos(angles), 0 * angles, np.sin(angles)])
    forces *= rng.uniform(*KNOCK_NEWTONS, (tries, 1))
    needed = KEPT_SECONDS if second is None else 2 * scene.clips[second].seconds
    fell_at, kept = np.full(tries, np.inf), np.zeros(tries)
    succeeded = np.zeros(tries, bool)
    with closing(Script([ScriptStep(first)]).open(scene, tries, 0)) as env:
        observations, hidden = env.reset(None, 0.0, FIRST_STATE_SPREAD), policy.new_hidden(tries)
        sequencer = sequencer_of(env)
        assert sequencer
        sequencer.acts = ()
        for count in range(round(rate * (16 if second is None else 8 + needed))):
            if second is not None:
                sequencer.ask(np.flatnonzero(moments == count), second)
            else:
                env.push(
                    np.flatnonzero(moments == count), 0, forces[moments == count], KNOCK_SECONDS
                )
            step, time = env.step(policy.act(observations, hidden)), count / rate
            observations = step.observations
            fell_at[(step.done == Done.FAILED) & np.isinf(fell_at)] = time
            kept = (kept + 1 / rate) * (sequencer.has_arrived & (sequencer.wanted == wanted))
            has_fallen = np.isfinite(fell_at)
            in_time = has_fallen & (time - kept <= fell_at + RECOVERY_SECONDS)
            succeeded |= (kept >= needed) & (in_time if second is None else ~has_fallen)
            if succeeded.all():
                break
    return int(succeeded.sum()), int(np.isfinite(fell_at).sum()) if second is None else tries


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("policy")
    parser.add_argument("--tries", type=int, default=30)
    parser.add_argument("--engine", default="pybullet")
    given = parser.parse_args()
    policy = kinemimic.load_policy(given.policy, engine=given.engine)
    loops = [index for index, clip in enumerate(policy.scene.clips) if clip.loops]
    names = [clip.name for clip in policy.scene.clips]
    for first, second in permutations(loops, 2):
        done, tries = trial(policy, first, second, given.tries)
        print(f"{names[first]} to {names[second]}: {done} of {tries}", flush=True)
    done, fallen = trial(policy, 0, None, 2 * given.tries)
    print(f"back in {names[0]} after a knock: {done} of {fallen}")


if __name__ == "__main__":
    main()
