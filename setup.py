"""Builds the native module, with the C library's kernels compiled once for each target and dtype."""

import copy
import itertools
import os
import subprocess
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
# The slowest to compile come first, so that no core is left with one of them at the end.
DTYPES = ["float32", "float16", "bfloat16", "float64", "int8", "int16", "int32", "int64"]
X86_TARGETS = {
    "avx2": ["-mavx2", "-mf16c", "-mfma", "-mbmi2"],
    "avx512": ["-mavx512f", "-mavx512bw", "-mavx512dq", "-mavx512vl", "-mf16c", "-mfma", "-mbmi2"],
}
# Fused or reordered arithmetic would give other bits on other CPUs.
FLAGS = ["-std=c11", "-O2", "-g0", "-ffp-contract=off", "-fno-fast-math", "-fno-strict-aliasing"]
FLAGS += ["-fvisibility=hidden", f"-I{CPU}"]
BINDING_FLAGS = ["-O1", "-isystem", numpy.get_include()]
BINDING_FLAGS += [
    f"-D{name}=NPY_1_22_API_VERSION" for name in ("NPY_NO_DEPRECATED_API", "NPY_TARGET_VERSION")
]
# For the project's own checks: warnings as errors, sanitizers.
KERNEL_FLAGS = os.environ.get("BLOCKOPS_CFLAGS", "").split()
# For wheels: only files that include Python.h get these, so the library's objects serve every Python.
MODULE_FLAGS = os.environ.get("BLOCKOPS_MODULE_CFLAGS", "").split()
PLATFORM = sysconfig.get_platform()
IS_MACOS = PLATFORM.startswith("macosx")
if PLATFORM == "win-amd64":
    # There GCC aligns the stack to 16 bytes, and spills wider vectors as if it were aligned for them.
    FLAGS += ["-Wa,-muse-unaligned-vector-move"]

Unit = tuple[Path, str, list[str]]


def split_architectures(compiler: list[str]) -> tuple[list[str], list[list[str]]]:
    """The command without Apple's `-arch` flags, and the flags of each architecture to compile for.

    A universal2 Python names two, unless ARCHFLAGS replaces them. Other platforms name none.
    """
    pairs = itertools.pairwise(["", *compiler])
    plain = [word for before, word in pairs if "-arch" not in (before, word)]
    words = os.environ["ARCHFLAGS"].split() if IS_MACOS and "ARCHFLAGS" in os.environ else compiler
    names = {word for before, word in itertools.pairwise(words) if before == "-arch"}
    return plain, [["-arch", name] for name in sorted(names)] or [[]]


def targets_of(compiler: list[str]) -> dict[str, list[str]]:
    """Files of cpu/simd/ and their flags. The first runs on every CPU of the compiler's architecture."""
    if only := os.environ.get("BLOCKOPS_TARGET"):
        return {only: []}
    macros = subprocess.check_output([*compiler, "-E", "-dM", "-x", "c", "-"], input="", text=True).split()
    if "__x86_64__" in macros:
        return {"sse2": [], **X86_TARGETS}
    return {"neon" if "__aarch64__" in macros else "generic": []}


def library_units(targets: dict[str, list[str]]) -> list[Unit]:
    """Each source with the name of its variant and the flags that select it."""
    typed, untyped = CPU / "runtime/typed_kernels.c", CPU / "runtime/target_kernels.c"
    attention, dropout = CPU / "attention/kernels.c", CPU / "dropout/kernels.c"
    units: list[Unit] = []
    for dtype, (target, flags) in itertools.product(DTYPES, targets.items()):
        variant = [*flags, f"-DBO_TARGET={target}", f"-DBO_TARGET_{target}"]
        variant += [f"-DBO_DTYPE={dtype}", f"-DBO_DTYPE_{dtype}"]
        # -O1 compiles a third faster, into code about a fifth slower.
        is_rare = target == "sse2" and dtype != "float32"
        for source in [typed, dropout] if "float" in dtype else [typed]:
            units.append((source, f"{target}-{dtype}", [*variant, "-O1"] if is_rare else variant))
        if dtype == "float32":
            units.append((untyped, target, [*variant, "-O3"]))
        if dtype in ("float32", "float64"):
            units.append((attention, f"{target}-{dtype}", variant))
    baseline, *others = targets
    shared = [f"-DBO_BASELINE={baseline}", *(["-DBO_HAS_X86_TARGETS"] if others else [])]
    plain = set(CPU.rglob("*.c")) - {typed, untyped, attention, dropout}
    return units + [(source, "shared", shared) for source in sorted(plain)]


def is_current(built: Path) -> bool:
    """Goes by the list of headers that the compiler left beside the object."""
    try:
        sources = built.with_suffix(".d").read_text().replace("\\\n", " ").split()[1:]
        return all(os.path.getmtime(source) <= built.stat().st_mtime for source in sources)
    except FileNotFoundError:
        return False


class BuildKernels(build_ext):
    def build_extension(self, ext: Extension) -> None:
        if self.compiler.compiler_type == "msvc":
            raise PlatformError(
                "MSVC cannot compile blockops. docs/install.md says how to get a Windows wheel."
            )
        ext.extra_compile_args += MODULE_FLAGS
        if ext.name != kernels.name:
            return super().build_extension(ext)
        # On macOS the threads come from dispatch_apply, as a second OpenMP runtime can crash PyTorch's.
        if not IS_MACOS and os.environ.get("BLOCKOPS_OPENMP") != "0" and self.has_openmp():
            threading = ["-fopenmp"]
            ext.extra_link_args += threading
        else:
            if not IS_MACOS:
                self.warn("this build has no OpenMP, so blockops will run on one thread")
            # Cython still works out a prange's chunk size.
            threading = ["-Wno-unused-but-set-variable", "-Wno-error=unused-but-set-variable"]
        # Each architecture has its own kernels. Apple's linker takes the objects that match each slice.
        compiler, architectures = split_architectures(self.compiler.compiler_so)
        units = [
            (source, variant, [*flags, *architecture])
            for architecture in architectures
            for source, variant, flags in library_units(targets_of([*compiler, *architecture]))
        ]
        includes = [f"-I{folder}" for folder in (PACKAGE, *self.include_dirs)]

        def compile_binding() -> list[str]:
            (translated,) = cythonize([ext], build_dir="build/cython")[0].sources
            flags = [*BINDING_FLAGS, *MODULE_FLAGS, *includes, *threading]
            return [self.compile_unit((Path(translated), "binding", flags + each)) for each in architectures]

        with ThreadPoolExecutor(os.cpu_count()) as pool:
            binding, compiled = pool.submit(compile_binding), pool.map(self.compile_unit, units)
            library = list(compiled)
        # For programs that link the library without Python.
        Path("build/library.objects").write_text("\n".join(library))
        objects = binding.result() + library
        linked = copy.copy(ext)
        linked.sources, linked.extra_objects, linked.depends = [], objects, objects
        super().build_extension(linked)

    def compile_unit(self, unit: Unit) -> str:
        source, variant, flags = unit
        # pip's own build folder is temporary, so an editable install would always start over.
        command = [*self.compiler.compiler_so, *FLAGS, *flags, *KERNEL_FLAGS]
        folder = f"build/objects/{variant}-{zlib.crc32(repr(command).encode()):08x}"
        (built,) = self.compiler.object_filenames([str(source)], output_dir=folder)
        if self.force or not is_current(Path(built)):
            self.compiler.compile(
                [str(source)], folder, extra_postargs=[*FLAGS, *flags, *KERNEL_FLAGS, "-MMD"]
            )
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
    extra_link_args=[*KERNEL_FLAGS],
    libraries=["m", "dl"] if PLATFORM.startswith("linux") else ["m"],
)
# It finds PyTorch at run time, and PyTorch's C++ exceptions pass through it.
torch_glue = Extension(
    "blockops.torch._glue",
    [str(PACKAGE / "torch/native/module.c")],
    depends=[str(path) for path in (CPU / "blockops.h", *sorted(PACKAGE.glob("torch/native/*.h")))],
    extra_compile_args=[*FLAGS, "-fexceptions", *KERNEL_FLAGS],
    extra_link_args=[*KERNEL_FLAGS],
    libraries=["m"],
)
jax_handlers = Extension(
    "blockops.jax._handlers",
    [str(PACKAGE / "jax/native/module.c")],
    depends=[str(path) for path in (CPU / "blockops.h", *sorted(PACKAGE.glob("jax/native/*.h")))],
    extra_compile_args=[*FLAGS, *KERNEL_FLAGS],
    extra_link_args=[*KERNEL_FLAGS],
)
setup(ext_modules=[kernels, torch_glue, jax_handlers], cmdclass={"build_ext": BuildKernels})
