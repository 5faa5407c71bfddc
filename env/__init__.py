"""Characters, clips, physics engines and tasks. NumPy and a simulator; no torch, no MPI."""

import importlib
import sys
import types


def _moved(name: str) -> object:
    if name != "Renderer":
        raise AttributeError(name)
    return importlib.import_module("kinemimic.viewer.renderer").Renderer


# Programs written for release da95ace import env.renderer.Renderer.
renderer = sys.modules["env.renderer"] = types.ModuleType("env.renderer")
vars(renderer)["__getattr__"] = _moved
