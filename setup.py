"""Build src_ext/kernels.pyx once per precision and instruction set.

Wheels stay portable: fastgmc.kernels.compiled picks a build at run time.
"""

import os
import sysconfig

from Cython.Build import cythonize
from setuptools import Extension, setup

PLATFORM = sysconfig.get_platform()
PRECISIONS = {"float32": "float", "float64": "double"}
INSTRUCTION_SETS = {"baseline": (16, [])}
if PLATFORM.endswith("x86_64"):
    INSTRUCTION_SETS["avx2"] = (32, ["-mavx2", "-mfma"])
    INSTRUCTION_SETS["avx512"] = (64, ["-mavx512f", "-mfma"])
OPTIMISE = [] if PLATFORM.startswith("win") else ["-O3", "-g0", "-ffp-contract=fast"]


def extensions() -> list[Extension]:
    built = []
    for instructions, (vector_bytes, flags) in INSTRUCTION_SETS.items():
        for precision, c_type in PRECISIONS.items():
            name = f"_{instructions}_{precision}"
            extension = Extension(
                f"fastgmc.kernels.{name}",
                ["src_ext/kernels.pyx"],
                include_dirs=["src_ext"],
                depends=["src_ext/vectors.h"],
                define_macros=[("REAL", c_type), ("VECTOR_BYTES", str(vector_bytes))],
                extra_compile_args=OPTIMISE + flags,
            )
            # A folder each, or the builds would overwrite one another's C file.
            built += cythonize([extension], build_dir=f"build/cython/{name}", quiet=True)
    return built


setup(ext_modules=extensions(), options={"build_ext": {"parallel": os.cpu_count()}})
