"""Bundle the unmodified fastreid wheel; everything else is declared in pyproject.toml.

fastreid 1.4.0 pins torch 1.13.1, so it cannot be an ordinary requirement. It is installed without
its pins into ``reidbridge/_vendor``, which ``reidbridge.compat`` appends to ``sys.path``.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

from setuptools import find_packages, setup
from setuptools.command.build_py import build_py

FASTREID = (
    "fastreid==1.4.0 --hash=sha256:6b308165bc29beb69c1df86285797c6cf9105a416e04545ad1376dd67e1a23ee"
)


class BuildWithFastReid(build_py):
    def run(self) -> None:
        super().run()
        packages = Path("projects" if self.editable_mode else self.build_lib)
        with tempfile.TemporaryDirectory() as folder:
            requirements = Path(folder, "requirements.txt")
            requirements.write_text(FASTREID)
            install = [sys.executable, "-m", "pip", "install", "--quiet", "--upgrade"]
            exactly = ["--no-deps", "--no-compile", "--require-hashes", "-r", requirements]
            target = ["--target", packages / "reidbridge" / "_vendor"]
            subprocess.run([*install, *exactly, *target], check=True)


setup(
    packages=[*find_packages("projects"), "reidbridge.configs"],
    package_dir={"": "projects", "reidbridge.configs": "configs"},
    cmdclass={"build_py": BuildWithFastReid},
)
