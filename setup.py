"""Builds the native module, with the C library's kernels compiled once for each target and dtype."""

import copy
import itertools
import os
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
if PLATFORM == "win-amd64":
    # There GCC aligns the stack to 16 bytes, and spills wider vectors as if it were aligned for them.
    FLAGS += ["-Wa,-muse-unaligned-vector-move"]

Unit = tuple[Path, str, list[str]]


def targets() -> dict[str, list[str]]:
    """Files of cpu/simd/ and their flags. The first runs on every CPU of the platform."""
    if only := os.environ.get("BLOCKOPS_TARGET"):
        return {only: []}
    if PLATFORM.endswith(("x86_64", "amd64")):
        return {"sse2": [], **X86_TARGETS}
    return {"neon" if PLATFORM.endswith(("aarch64", "arm64")) else "generic": []}


def library_units() -> list[Unit]:
    """Each source with the name of its variant and the flags that select it."""
    typed, untyped = CPU / "runtime/typed_kernels.c", CPU / "runtime/target_kernels.c"
    attention, channels = CPU / "attention/kernels.c", CPU / "pool/channels/kernels.c"
    units: list[Unit] = []
    for dtype, (target, flags) in itertools.product(DTYPES, targets().items()):
        variant = [*flags, f"-DBO_TARGET={target}", f"-DBO_TARGET_{target}"]
        variant += [f"-DBO_DTYPE={dtype}", f"-DBO_DTYPE_{dtype}"]
        # -O1 compiles a third faster, into code about a fifth slower.
        is_rare = dtype in ("int32", "int64") or (target == "sse2" and dtype != "float32")
        for source in [typed, channels] if "float" in dtype else [typed]:
            units.append((source, f"{target}-{dtype}", [*variant, "-O1"] if is_rare else variant))
        if dtype == "float32":
            units.append((untyped, target, [*variant, "-O3"]))
        if dtype in ("float32", "float64"):
            units.append((attention, f"{target}-{dtype}", variant))
    baseline, *others = targets()
    shared = [f"-DBO_BASELINE={baseline}", *(["-DBO_HAS_X86_TARGETS"] if others else [])]
    plain = set(CPU.rglob("*.c")) - {typed, untyped, attention, channels}
    return units + [(source, "shared", shared) for source in sorted(plain)]


def openmp_options() -> list[tuple[list[str], list[str]]]:
    """Flags for compiling and for linking, in the order to try them."""
    if os.environ.get("BLOCKOPS_OPENMP") == "0":
        return []
    options = [(["-fopenmp"], ["-fopenmp"])]
    if PLATFORM.startswith("macosx"):
        # Apple's Clang can compile OpenMP, but has no runtime and refuses the usual flag.
        homebrew = os.environ.get("HOMEBREW_PREFIX", "/opt/homebrew" if "arm64" in PLATFORM else "/usr/local")
        libomp = f"{homebrew}/opt/libomp"
        options += [(["-Xpreprocessor", "-fopenmp", f"-I{libomp}/include"], [f"-L{libomp}/lib", "-lomp"])]
    return options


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
        for threading, linking in openmp_options():
            if self.has_openmp(threading, linking):
                ext.extra_link_args += linking
                break
        else:
            self.warn("this build has no OpenMP, so blockops will run on one thread")
            # Cython still works out a prange's chunk size.
            threading = ["-Wno-unused-but-set-variable", "-Wno-error=unused-but-set-variable"]
        includes = [f"-I{folder}" for folder in (PACKAGE, *self.include_dirs)]

        def compile_binding() -> str:
            (translated,) = cythonize([ext], build_dir="build/cython")[0].sources
            flags = [*BINDING_FLAGS, *MODULE_FLAGS, *includes, *threading]
            return self.compile_unit((Path(translated), "binding", flags))

        with ThreadPoolExecutor(os.cpu_count()) as pool:
            binding, library = pool.submit(compile_binding), pool.map(self.compile_unit, library_units())
            objects = [binding.result(), *library]
        # For programs that link the library without Python.
        Path("build/library.objects").write_text("\n".join(objects[1:]))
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

    def has_openmp(self, compiling: list[str], linking: list[str]) -> bool:
        with tempfile.TemporaryDirectory() as folder:
            probe = Path(folder, "probe.c")
            probe.write_text("#include <omp.h>\nint main(void) { return omp_get_max_threads() < 1; }\n")
            try:
                objects = self.compiler.compile([str(probe)], folder, extra_postargs=compiling)
                self.compiler.link_executable(objects, "probe", folder, extra_postargs=linking)
            except (CompileError, LinkError):
                return False
        return True


kernels = Extension(
    "blockops._kernels", [str(PACKAGE / "_kernels.pyx")], extra_link_args=[*KERNEL_FLAGS], libraries=["m"]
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
