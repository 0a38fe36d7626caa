"""Builds the native module, with the kernels compiled once for each instruction set and dtype."""

import os
import re
import sysconfig
import tempfile
import zlib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy
from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.errors import CompileError, LinkError, PlatformError

PACKAGE = Path("src/blockops")
CPU = PACKAGE / "cpu"
DTYPES = ["float16", "bfloat16", "float32", "float64", "int8", "int16", "int32", "int64"]
X86_ISAS = {
    "avx2": ["-mavx2", "-mf16c", "-mbmi2"],
    "avx512": ["-mavx512f", "-mavx512bw", "-mavx512dq", "-mavx512vl", "-mf16c", "-mbmi2"],
}
# Fused or reordered arithmetic would give other bits on other CPUs.
FLAGS = ["-std=c11", "-O2", "-g0", "-ffp-contract=off", "-fno-fast-math", "-fno-strict-aliasing"]
FLAGS += ["-fvisibility=hidden"]
# For the project's own checks: warnings as errors, sanitizers.
KERNEL_FLAGS = os.environ.get("BLOCKOPS_CFLAGS", "").split()

Unit = tuple[Path, str, list[str]]


def kernel_units(isas: dict[str, list[str]]) -> list[Unit]:
    """Each source with the name of its variant and the flags that select it."""
    units: list[Unit] = []
    for isa, flags in isas.items():
        target = [*flags, f"-DBO_ISA={isa}", f"-DBO_ISA_{isa}"]
        for dtype in DTYPES:
            typed = [*target, f"-DBO_DTYPE={dtype}", f"-DBO_DTYPE_{dtype}"]
            units.append((CPU / "typed_kernels.c", f"{isa}-{dtype}", typed))
        units.append((CPU / "isa_kernels.c", isa, [*target, "-O3"]))
    return units + [(source, "shared", []) for source in [CPU / "dispatch.c", *sorted(CPU.glob("pool/*.c"))]]


def last_change(source: Path) -> float:
    included = re.findall(r'#include "(.+)"', source.read_text())
    return max([source.stat().st_mtime, *(last_change(source.parent / name) for name in included)])


class BuildKernels(build_ext):
    def build_extension(self, ext: Extension) -> None:
        if self.compiler.compiler_type == "msvc":
            raise PlatformError("blockops needs GCC or Clang: MSVC has no vector extensions")
        isas = {"portable": [], **(X86_ISAS if "x86_64" in sysconfig.get_platform() else {})}
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            ext.extra_objects = list(pool.map(self.compile_unit, kernel_units(isas)))
        if self.has_openmp():
            ext.extra_compile_args.append("-fopenmp")
            ext.extra_link_args.append("-fopenmp")
        else:
            self.warn("the compiler has no OpenMP, so blockops will run on one thread")
            # Cython still works out a prange's chunk size.
            ext.extra_compile_args.append("-Wno-unused-but-set-variable")
        ext.depends = [*ext.depends, *ext.extra_objects]
        super().build_extension(ext)

    def compile_unit(self, unit: Unit) -> str:
        source, variant, flags = unit
        # pip's own build folder is temporary, so an editable install would always start over.
        command = [*self.compiler.compiler_so, *FLAGS, *flags, *KERNEL_FLAGS]
        folder = f"build/objects/{variant}-{zlib.crc32(repr(command).encode()):08x}"
        (built,) = self.compiler.object_filenames([str(source)], output_dir=folder)
        if self.force or not os.path.exists(built) or os.path.getmtime(built) < last_change(source):
            self.compiler.compile([str(source)], folder, extra_postargs=FLAGS + flags + KERNEL_FLAGS)
        return built

    def has_openmp(self) -> bool:
        with tempfile.TemporaryDirectory() as folder:
            probe = Path(folder, "probe.c")
            probe.write_text("#include <omp.h>\nint main(void) { return omp_get_max_threads() < 1; }\n")
            try:
                objects = self.compiler.compile([str(probe)], folder, extra_postargs=["-fopenmp"])
                self.compiler.link_executable(objects, "probe", folder, extra_postargs=["-fopenmp"])
            except (CompileError, LinkError):
                return False
        return True


kernels = Extension(
    "blockops._kernels",
    [str(PACKAGE / "_kernels.pyx")],
    include_dirs=[str(PACKAGE)],
    depends=[str(path) for path in sorted(PACKAGE.rglob("*.h"))],
    define_macros=[
        ("NPY_NO_DEPRECATED_API", "NPY_1_22_API_VERSION"),
        ("NPY_TARGET_VERSION", "NPY_1_22_API_VERSION"),
    ],
    extra_compile_args=[*FLAGS, "-isystem", numpy.get_include(), *KERNEL_FLAGS],
    extra_link_args=[*KERNEL_FLAGS],
)
setup(ext_modules=cythonize([kernels], build_dir="build/cython"), cmdclass={"build_ext": BuildKernels})
