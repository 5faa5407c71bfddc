"""Several performers under one root."""

from dataclasses import replace

from env.formats.skeleton import Take

_LEAST_JOINTS = 13  # hips and four limbs


def branches(take: Take) -> list[int]:
    """The tops of the branches that could each hold a body, where the tree first has several."""
    sizes = [1] * take.joint_count
    for joint in reversed(range(1, take.joint_count)):
        sizes[take.parents[joint]] += sizes[joint]
    tops = [0]
    while len(tops) == 1:
        tops = [
            joint
            for joint, size in enumerate(sizes)
            if take.parents[joint] == tops[0] and size >= _LEAST_JOINTS
        ]
    return tops


def branch(take: Take, top: int) -> tuple[Take, list[int]]:
    """The take with only `top` and what is above and below it, and the nodes that those were."""
    nodes = sorted({*take.chains[top], *take.below(top)})
    joints = [node for node in nodes if node < take.joint_count]
    places = {-1: -1} | {node: place for place, node in enumerate(nodes)}
    return replace(
        take,
        names=[take.names[node] for node in nodes],
        parents=[places[take.parents[node]] for node in nodes],
        offsets=take.offsets[nodes],
        translations=take.translations[:, joints],
        rotations=take.rotations[:, joints],
        channels=[],
    ), nodes
