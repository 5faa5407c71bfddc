"""Leads each reference from one clip of a dataset into the next, and into a get-up after a fall."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from env.character.roles import legs
from env.math import rotation
from env.mdp.context import Context
from env.mdp.pushes import toppling
from env.mdp.reflexes import add_reflexes
from env.mdp.tracked import Errors, placing
from env.motion.reference import Reference
from env.program import Program
from env.scene import Scene
from env.spec import Array, InputError
from env.tasks.transitions import TAIL_SECONDS, find_skills, find_transitions

MAX_SKILLS = 32  # the transitions are as many as the pairs
_TRANSITION_SHARE = 0.3  # of training's starts
_TOPPLED_SHARE = 0.15  # of those, where there is a get-up
_GAIT_SECONDS = 3.0  # that a gait lasts in a sequence, unless that says otherwise
# A character that is down has settled once it lies this near a get-up's first pose, or after this.
_SETTLED_ANGLE, _SETTLED_SPEED, _SETTLING_SECONDS = 0.5, 0.3, 2.0  # rad, m/s
_LOST_ANGLE, _LOST_HEIGHT = 1.8, 0.5  # rad and m, by which a get-up has plainly failed


class ScriptStep(NamedTuple):
    """One part of a sequence."""

    clip: int
    seconds: float | None = None  # None: once, or a few steps of a gait


class SkillGraph:
    """A dataset, with its transitions as further clips."""

    def __init__(self, scene: Scene, is_training: bool) -> None:
        self.count = count = len(scene.clips)
        if count > MAX_SKILLS:
            raise InputError(
                f"a dataset of {count} clips is past the limit of {MAX_SKILLS} for changes between "
                "them; give --change_seconds none"
            )
        self.skills = find_skills(scene)
        found = find_transitions(scene, self.skills)
        self.is_get_up = np.array([skill.is_get_up for skill in self.skills] + [False] * len(found))
        weight = sum(clip.weight for clip in scene.clips) / max(len(found), 1) * is_training
        weight *= _TRANSITION_SHARE / (1 - _TRANSITION_SHARE)
        more = (replace(each.clip, weight=weight) for each in found)
        self.scene = replace(scene, clips=(*scene.clips, *more))
        # By clip: the skill that it is or leads into, when it does so, and at what time of that.
        self.targets = np.array([*range(count), *(each.target for each in found)])
        self.ends = np.array([np.inf] * count + [t.clip.seconds - TAIL_SECONDS for t in found])
        self.entries = np.array([0.0] * count + [each.entry for each in found])
        # By pair of skills: the transition, and the time of the first at which it starts.
        self.ways, self.exits = np.zeros((count, count), int), np.full((count, count), np.nan)
        for index, each in enumerate(found, start=count):
            self.ways[each.source, each.target] = index
            self.exits[each.source, each.target] = each.exit


skill_graph = lru_cache(maxsize=4)(SkillGraph)


class Sequencer:
    """A change waits for the moment at which its transition starts: a cycle at most.

    A character that has fallen is *down*. Its reference then lies under it, at the first frame of
    the nearest get-up, until it has settled.
    """

    per_character = "wanted", "is_finished", "_is_pending", "_seconds", "_places"

    def __init__(self, graph: SkillGraph, context: Context, is_training: bool) -> None:
        self.graph, self._context, self._is_training = graph, context, is_training
        self._reference: Reference = context["tracked"]
        self._rng, count = np.random.default_rng(0), context.count  # until it is restarted
        self.wanted = np.zeros(count, int)  # skills
        self.is_down: Array = context["is_down"]
        self.is_finished = np.zeros(count, bool)  # the sequence is
        self.acts: Sequence[ScriptStep] = ()
        self._is_pending = np.zeros(count, bool)
        self._seconds = np.zeros(count)  # in the wanted skill, or down
        self._places = np.zeros(count, int)  # in `acts`
        self._get_ups = np.flatnonzero(graph.is_get_up)
        motions = self._reference.motions
        self._lying = motions.sample(self._get_ups, np.zeros(len(self._get_ups)))[0][:, 3:7]
        self.gets_up = bool(self._get_ups.size)  # after a fall

    @property
    def has_arrived(self) -> Array:
        """(envs,) whether each is performing the skill that was last asked for."""
        return (self._reference.clip_ids == self.wanted) & ~self._is_pending & ~self.is_down

    @property
    def is_standing(self) -> Array:
        """(envs,) whether each has got up, and has been asked for nothing more."""
        clips, reference = self._reference.clip_ids, self._reference
        has_ended = reference.times >= reference.motions.seconds[clips]
        return self.has_arrived & self.graph.is_get_up[clips] & has_ended

    def doing(self, env: int) -> str:
        """The name of its clip or transition."""
        if self.is_standing[env]:
            return "standing"
        clip = self.graph.scene.clips[self._reference.clip_ids[env]]
        return "down" if self.is_down[env] else clip.name

    def steadied(self, actions: Array) -> Array:
        """With a biped's reflexes added for those that stand.

        Training always asks for another skill after a get-up, so no policy has learned to stand.
        """
        if not (self.is_standing.any() and self._reflexes):
            return actions
        self._context["actions"][:] = actions
        self._reflexes.run()
        return np.where(self.is_standing[:, None], self._context["actions"], actions)

    @cached_property
    def _reflexes(self) -> Program | None:
        context, scene = self._context, self.graph.scene
        can_add = scene.task.action_layout == "reference_offset"  # `reflex_offset` has them already
        if not can_add or legs(scene.character) is None:
            return None
        return context.program(placing(context, context["reference"]) + context.bind(add_reflexes))

    def restart(
        self, ids: Array, pose: Array, velocity: Array, rng: np.random.Generator, may_topple: bool
    ) -> None:
        """Their references have just begun. It may change their first (ids, dofs) `velocity`."""
        self.wanted[ids], self._rng = self.graph.targets[self._reference.clip_ids[ids]], rng
        self.is_down[ids] = self.is_finished[ids] = self._is_pending[ids] = False
        self._seconds[ids] = self._places[ids] = 0
        if may_topple and self.gets_up:
            toppled = np.flatnonzero(rng.random(len(ids)) < _TOPPLED_SHARE)
            velocity[toppled, :6] += toppling(len(toppled), rng)
            self.knock_down(ids[toppled], pose[toppled])

    def ask(self, ids: Array, skills: Array | int) -> None:
        """A loop that is under way goes on. Any other skill is performed next."""
        reference = self._reference
        is_there = self.graph.targets[reference.clip_ids[ids]] == skills
        self._is_pending[ids] = ~(is_there & reference.motions.loops[skills])
        self.wanted[ids], self._seconds[ids] = skills, 0.0

    def knock_down(self, ids: Array, poses: Array) -> None:
        """Afterwards they go back to what they were asked for."""
        self.is_down[ids], self._seconds[ids] = True, 0.0
        self._is_pending[ids] = ~self.graph.is_get_up[self.wanted[ids]]
        self._lay_under(ids, poses)

    def advance(self, poses: Array, failed: Array) -> None:
        """After the reference's own step. In training it asks for changes at random, and a failure
        ends its episode. In playback, with a get-up, those that `failed` are knocked down."""
        if self._is_training:
            self._ask_at_random()
        self._seconds += self._reference.step_seconds * (self.has_arrived | self.is_down)
        if self._get_ups.size:
            fallen = failed & self.gets_up & (not self._is_training)
            self._handle_falls(poses, self._context["errors"], fallen)
        if self.acts:
            self._follow_acts()
        self._change(poses)

    def _ask_at_random(self) -> None:
        graph, rng, step = self.graph, self._rng, self._reference.step_seconds
        is_due = rng.random(len(self.wanted)) < step / self._context["change_seconds"]
        ids = np.flatnonzero((is_due & ~self.is_down) | graph.is_get_up[self.wanted])
        if ids.size and (skills := np.flatnonzero(~graph.is_get_up[: graph.count])).size:
            self.ask(ids, rng.choice(skills, len(ids)))

    def _handle_falls(self, poses: Array, errors: Errors, fallen: Array) -> None:
        is_still = (errors.angle < _SETTLED_ANGLE) & (errors.speed < _SETTLED_SPEED)
        is_settled = self.is_down & (is_still | (self._seconds > _SETTLING_SECONDS))
        if (down := np.flatnonzero(self.is_down)).size:
            self._lay_under(down, poses[down])
        is_lost = (errors.angle > _LOST_ANGLE) | (errors.height > _LOST_HEIGHT)
        is_lost &= self.graph.is_get_up[self._reference.clip_ids]
        is_asked = self._is_pending & self.graph.is_get_up[self.wanted]  # so it drops to the floor
        if (ids := np.flatnonzero((fallen | is_lost | is_asked) & ~self.is_down)).size:
            self.knock_down(ids, poses[ids])
        self.is_down[is_settled], self._seconds[is_settled] = False, 0.0

    def _lay_under(self, ids: Array, poses: Array) -> None:
        turns = rotation.multiply(poses[:, None, 3:7], rotation.conjugate(self._lying))
        nearest = self._get_ups[
            np.square(turns[..., ::2]).sum(axis=2).argmax(axis=1)
        ]  # but for yaw
        self._reference.switch(ids, nearest, np.zeros(len(ids)), poses)
        is_own = self.graph.is_get_up[self.wanted[ids]]  # any get-up will do
        self.wanted[ids[is_own]] = nearest[is_own]

    def _follow_acts(self) -> None:
        for env in np.flatnonzero(self.has_arrived):
            place = self._places[env]
            skill = self.graph.skills[self.wanted[env]]
            seconds = _GAIT_SECONDS if skill.is_gait else skill.clip.seconds
            seconds = self.acts[place].seconds or seconds
            if place == len(self.acts) - 1:
                self.is_finished[env] = self._seconds[env] >= seconds - 1e-9
                continue
            following = self.acts[place + 1].clip
            has_gate = skill.clip.loops and following != self.wanted[env]
            # Asked for half a cycle early, the change comes at the gate that is nearest in time.
            if self._seconds[env] >= seconds - has_gate * skill.clip.seconds / 2 - 1e-9:
                self._places[env] += 1
                self.ask(np.array([env]), following)

    def _change(self, poses: Array) -> None:
        graph, reference = self.graph, self._reference
        clips, times, motions = reference.clip_ids, reference.times, reference.motions
        late = times - graph.ends[clips]
        targets, entries = graph.targets[clips], graph.entries[clips]
        if (ids := np.flatnonzero(self._is_pending & (clips < graph.count) & ~self.is_down)).size:
            pairs = clips[ids], self.wanted[ids]
            past = times[ids] - graph.exits[pairs]
            past = np.where(motions.loops[clips[ids]], past % motions.seconds[clips[ids]], past)
            is_due = (past >= 0) & ((past < reference.step_seconds) | ~motions.loops[clips[ids]])
            due = ids[is_due]
            late[due] = np.minimum(past[is_due], reference.step_seconds)
            targets[due], entries[due], self._is_pending[due] = (
                graph.ways[pairs][is_due],
                0.0,
                False,
            )
        if (ids := np.flatnonzero(late >= 0)).size:
            onto = np.hstack([poses[ids, :3], reference.at(ids).pose[:, 3:]])
            reference.switch(ids, targets[ids], entries[ids] + late[ids], onto)
