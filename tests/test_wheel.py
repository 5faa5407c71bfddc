import os
import shutil
import subprocess

from tests.processes import ROOT, TINY, python


def lend_kernels(site):
    """Gives an installation the checkout's compiled kernels, which Numba ties to file times."""
    for module in (site / "env").rglob("*.py"):
        original = ROOT / module.relative_to(site)
        shutil.copystat(original, module)
        (cache := module.with_name("__pycache__")).mkdir(exist_ok=True)
        for compiled in original.with_name("__pycache__").glob(f"{module.stem}.*.nb[ic]"):
            shutil.copy(compiled, cache)


def test_the_built_wheel_trains_from_an_empty_folder(tmp_path):
    source, site, empty = tmp_path / "source", tmp_path / "site", tmp_path / "empty"
    shipped = {"env", "learning", "kinemimic", "args", "data", "setup.py", "pyproject.toml"}
    shipped |= {"README.md", "LICENSE", "MANIFEST.in"}
    shutil.copytree(
        ROOT,
        source,
        ignore=lambda at, names: set(names) - shipped if at == str(ROOT) else ["__pycache__"],
    )
    built = python("-m", "build", "--no-isolation", "--outdir", tmp_path, source, cwd=tmp_path)
    assert built.returncode == 0, built.stderr
    wheel = next(tmp_path.glob("*.whl"))
    installed = python("-m", "pip", "install", "--no-deps", "--no-index", "--target", site, wheel)
    assert installed.returncode == 0, installed.stderr
    lend_kernels(site)

    # The checkout has this preset too, so only a change to the wheel's shows which one is read.
    with (site / "kinemimic/shipped/args/train_humanoid3d_walk_args.txt").open("a") as preset:
        preset.write("--output_path from_the_wheel\n")
    empty.mkdir()
    done = subprocess.run(
        [site / "bin/kinemimic", *TINY, "--max_samples", "768", "--pretrain_engine", "none"],
        cwd=empty,
        env={**os.environ, "PYTHONPATH": str(site)},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    assert (empty / "from_the_wheel/agent0_model.pt").exists()
    assert (site / "kinemimic/shipped/data/policies/humanoid3d_walk.pt").exists()
