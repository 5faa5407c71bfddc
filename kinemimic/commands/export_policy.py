"""The part of `export` that writes a policy: a copy, or ONNX for ML-Agents or a robot."""

from pathlib import Path

from env.formats import ownership
from env.formats.files import write_file
from env.spec import InputError, log
from kinemimic.commands import Outcome
from kinemimic.config.policies import fit_policy, on_one_clip
from kinemimic.config.settings import CutSettings
from kinemimic.config.values import Config
from kinemimic.policy import onnx_metadata, robot_onnx
from kinemimic.policy.policy import Policy
from learning.models.onnx_writer import to_onnx, world_model_to_onnx
from learning.models.policy_file import PolicyFile, policy_bytes
from learning.networks.weights import Weights


def export_policy(config: Config, out: Path, is_checked: bool) -> Outcome:
    policy = fit_policy(config)
    if (weights := policy.weights) is None:
        raise InputError(f"{policy.path} is ONNX already; export the policy that it came from")
    if out.suffix.lower() == ".pt":
        scene, sources = policy.scene.to_dict(), _sources(policy)
        keys = policy.config | scene["physics"] | scene["episode"] | scene["task"]
        if "motion_file" in policy.changed_keys:
            keys |= config.build(CutSettings).model_dump()
        write_file(out, policy_bytes(PolicyFile(weights, scene, policy.training, keys, sources)))
        return Outcome(f"Wrote {out}", {"out": str(out)})
    if policy.suits_a_controller:
        return _for_a_controller(policy, weights, config, out, is_checked)
    if policy.scene.character.has_servos:  # which such a controller would drive
        log.warning("BeyondMimic's controller cannot run this policy, so the file is ML-Agents'")
    return _for_ml_agents(policy, weights, config, out)


def _sources(policy: Policy) -> list[str]:
    return sorted({*policy.sources, *ownership.inputs()})


def _for_a_controller(
    policy: Policy, weights: Weights, config: Config, out: Path, is_checked: bool
) -> Outcome:
    from kinemimic.evaluation import hardware

    scene = on_one_clip(policy, config).scene
    report = hardware.check(scene, weights) if is_checked else None
    data = {"hardware": report.as_json()["hardware"]} if report else {}
    if report and not report.has_passed:
        log.warning(
            "%s is not written, since the policy fails these checks for hardware. `eval --hardware "
            "true` gives the whole report, and --hardware false writes it unchecked:\n%s",
            out,
            "\n".join(each.line for each in report.checks if not each.passed),
        )
        return Outcome("", data | {"out": None}, 1)
    is_stream = robot_onnx.tracks_any(scene) and "motion_file" not in config
    write_file(
        out, (robot_onnx.for_a_stream if is_stream else robot_onnx.with_its_clip)(scene, weights)
    )
    use = "a stream of reference poses" if is_stream else "BeyondMimic's controller"
    verdict = "It is not checked for hardware"
    if report:
        verdict = (
            f"On {scene.clips[0].name}, it passes all {len(report.checks)} checks in simulation"
        )
    return Outcome(f"Wrote {out}, for {use}\n{verdict}", data | {"out": str(out)})


def _for_ml_agents(policy: Policy, weights: Weights, config: Config, out: Path) -> Outcome:
    """Such a file ships in a game, so it holds no more capture than it needs, or is given."""
    scene = policy.scene
    is_given = "motion_file" in config and "motion_file" not in config.from_file
    if scene.is_library and not is_given:
        scene = scene.with_only(scene.clips[0])
    holds_motion = is_given or onnx_metadata.needs_motion(scene)
    metadata = onnx_metadata.write_metadata(scene, policy.action_size, holds_motion)
    metadata[onnx_metadata.SOURCES_KEY] = " ".join(_sources(policy))
    parts = world_model_to_onnx(weights) if policy.has_dynamics else {}
    paths = {name: out.with_stem(f"{out.stem}_{name}") for name in parts}
    ownership.check(*paths.values())
    write_file(out, to_onnx(weights, metadata))
    names = [clip.name for clip in scene.clips] * holds_motion
    lines = [
        f"Wrote {out}: {policy.observation_size} observations, {policy.action_size} actions",
        f"It holds the motion of: {', '.join(names) or 'no clip, as it needs none':.500}",
    ]
    for name, path in paths.items():
        write_file(path, parts[name])
        lines.append(f"Wrote {path}: its {name} network")
    if "reflexes" in metadata:
        log.warning("Its balance reflexes are not in the graph; the metadata's `reflexes` has them")
    if config.values.get("planning"):
        log.warning("%s acts without planning; plan with the three networks beside it", out)
    sizes = {"observation_size": policy.observation_size, "action_size": policy.action_size}
    networks = {"networks": {name: str(path) for name, path in paths.items()}} if paths else {}
    return Outcome("\n".join(lines), {"out": str(out), **sizes, "clips": names, **networks})
