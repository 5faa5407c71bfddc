"""Which of DeepMimic's layouts a controller file asks for."""

from __future__ import annotations

from env.tasks.deepmimic_layouts import BodyObservation
from kinemimic.config.scenes import load_controller
from kinemimic.config.words import Arguments

PORT_LAYOUTS = {"observation_layout": "deepmimic_legacy_phase", "action_layout": "deepmimic_legacy"}


def current_layouts(arguments: Arguments) -> dict[str, str]:
    file = load_controller(arguments)
    flags = file.enable_phase_input, file.record_world_root_pos, file.record_world_root_rot
    return {"observation_layout": BodyObservation(False, *flags).name, "action_layout": "deepmimic"}
