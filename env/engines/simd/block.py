"""The memory in which one block of characters takes a whole control step, while it is in cache."""

from typing import NamedTuple

import numpy as np

from env.engines import state
from env.engines.simd.model import Model
from env.math.lanes import zeros
from env.spec import Array

# Rows of a link's frame. All are in world axes, about its tree's root and moving with it.
ROTATION, MATRIX, POSITION, CENTRE = 0, 4, 13, 16
MOTION, DRIFT = 19, 25  # spatial velocity, and the acceleration that it has while no joint has any
OWN_INERTIA, OWN_FORCE = 31, 41  # the body's alone: its A, mass times centre and mass; minus bias
INERTIA, FORCE, FRAME_ROWS = 47, 68, 74  # what its children pass on to it
# Rows of a degree of freedom: its spatial axis S, then I S / sqrt(D), then 1 / sqrt(D).
AXIS, PROJECTED, INVERSE_ROOT, DOF_ROWS = 0, 6, 12, 13
# Rows of a contact. Triples are along its normal and its two tangents.
IMPULSE, SPEED, NORMAL_MASS, TANGENT_MASS, COUPLING, CONTACT_ROWS = 0, 3, 6, 7, 8, 10
# Factors on a link's figures.
MASS_FACTOR, KP_FACTOR, KD_FACTOR, FACTORS = state.MASS, state.KP, state.KD, 3
# Rows of the tiles: the heights of the 3 by 3 around the first root, Z's index changing first; then
# where the block's origin is from the centre of those, along the slope and Z.
ORIGIN, TILE_ROWS = 9, 11


class Block(NamedTuple):
    """The last axis of every float array is the lanes."""

    pose: Array  # (pose,) from the character's origin
    velocity: Array  # (dofs,)
    target: Array  # (pose,)
    wrenches: Array  # (6 links,) force, then torque
    factors: Array  # (FACTORS links,)
    surface: Array  # (5,) the ground's normal, its height under x = z = 0, and friction
    tiles: Array  # (TILE_ROWS,)
    impulses: Array  # (3 slots,)
    torque: Array  # (dofs,)
    clearance: Array  # (links,) the least of this control step
    frames: Array  # (links, FRAME_ROWS)
    dofs: Array  # (dofs, DOF_ROWS)
    y: Array  # (dofs,) the right-hand side, carried through the factors
    solution: Array  # (dofs,)


class Contacts(NamedTuple):
    """Each contact has three rows z, which are non-zero only along its chains to the root."""

    rows: Array  # (contacts, CONTACT_ROWS)
    starts: Array  # (contacts + 1,) int: where each one's entries begin
    slots: Array  # (contacts,) int: where its impulse is kept for the next step, or -1
    entries: Array  # (3 entries,)
    entry_dofs: Array  # (entries,) int
    near: Array  # (pairs,) 1 in the lanes where the pair may meet during this control step
    near_pairs: Array  # (pairs,) int: first those that are near in any lane


def slot_count(model: Model) -> int:
    """A slot for each point, then one for each link's limit."""
    return len(model.points) + len(model.links)


def allocate(model: Model, pose_size: int) -> tuple[Block, Contacts]:
    links, dofs, pairs = len(model.links), len(model.dof_parents), len(model.pairs)
    block = Block(
        pose=zeros(pose_size),
        velocity=zeros(dofs),
        target=zeros(pose_size),
        wrenches=zeros(6 * links),
        factors=zeros(FACTORS * links),
        surface=zeros(5),
        tiles=zeros(TILE_ROWS),
        impulses=zeros(3 * slot_count(model)),
        torque=zeros(dofs),
        clearance=zeros(links),
        frames=zeros(links, FRAME_ROWS),
        dofs=zeros(dofs, DOF_ROWS),
        y=zeros(dofs),
        solution=zeros(dofs),
    )
    block.factors[:] = 1.0  # a prop's stay so
    depths = np.zeros(dofs + 1, int)  # the last stands for "no parent"
    for dof, parent in enumerate(model.dof_parents):
        depths[dof] = depths[parent] + 1
    # Room for everything to touch at once. Pages that are never reached cost no memory.
    count = slot_count(model) + pairs
    entries = slot_count(model) * int(depths.max()) + pairs * min(2 * int(depths.max()), dofs)
    contacts = Contacts(
        zeros(count, CONTACT_ROWS),
        np.zeros(count + 1, int),
        np.zeros(count, int),
        zeros(3 * entries),
        np.zeros(entries, int),
        zeros(pairs),
        np.zeros(pairs, int),
    )
    return block, contacts
