"""What pyproject.toml cannot say: args/ and data/ ship inside the wheel, as kinemimic/shipped."""

from pathlib import Path

from setuptools import setup
from setuptools.command.build_py import build_py


class BuildWithData(build_py):
    def run(self) -> None:
        super().run()
        if not self.editable_mode:  # a checkout's own folders serve then
            for folder in ("args", "data"):
                self.copy_tree(folder, str(Path(self.build_lib, "kinemimic", "shipped", folder)))


setup(cmdclass={"build_py": BuildWithData})
