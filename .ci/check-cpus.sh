#!/bin/bash
# Shows that older x86-64 CPUs and AArch64 choose the right kernels and give the same bits, under qemu.
# The architecture that is not the host's also runs the kernel tests there.
source .ci/common.sh

case $(uname -m) in
x86_64) machine=aarch64 debian_architecture=arm64 ;;
aarch64) machine=x86_64 debian_architecture=amd64 ;;
*) fail "blockops supports x86-64 and AArch64" ;;
esac
sysroot=$BUILDS/sysroot-$machine
# qemu warns at every thread about these system features, which it lacks.
HASWELL=Haswell,-pcid,-x2apic,-tsc-deadline,-hle,-invpcid,-rtm

# With lists and a cache of its own, apt leaves the system's packages as they are.
unpack_foreign_python() {
    local state=$sysroot/apt package
    rm -rf "$sysroot"
    mkdir -p "$state/lists/partial" "$state/archives/partial"
    touch "$state/status"
    local apt=(apt-get -qq -o "APT::Architecture=$debian_architecture"
        -o "APT::Architectures=$debian_architecture" -o "APT::Sandbox::User=$(id -un)"
        -o "Dir::State=$state" -o "Dir::State::status=$state/status" -o "Dir::Cache=$state")
    "${apt[@]}" update
    "${apt[@]}" install --download-only --no-install-recommends python3 libpython3-dev libgomp1 libstdc++6
    for package in "$state"/archives/*.deb; do dpkg-deb --extract "$package" "$sysroot"; done
    rm -rf "$state"
    # An absolute link, such as that of the x86-64 loader, would lead out of the folder.
    find "$sysroot" -type l -lname '/*' -print0 | while IFS= read -r -d '' link; do
        ln -sfnr "$sysroot$(readlink "$link")" "$link"
    done
    [ -e "$sysroot/lib" ] || ln -s usr/lib "$sysroot/lib"
    [ -e "$sysroot/lib64" ] || ln -s usr/lib64 "$sysroot/lib64"
    "$PYTHON" -m pip install --quiet --target "$sysroot/site" --only-binary :all: \
        --python-version "$(foreign_version)" --platform "manylinux_2_28_$machine" \
        --platform "manylinux2014_$machine" numpy ml_dtypes threadpoolctl pytest hypothesis
}

foreign_version() {
    readlink "$sysroot/usr/bin/python3" | sed s/python//
}

check_older_x86() {
    expect_config "instruction set: portable \(available: portable\)" qemu-x86_64 -cpu Nehalem "$@"
    expect_same_bits qemu-x86_64 -cpu Nehalem "$@"
    expect_config "instruction set: avx2 \(available: portable, avx2\)" qemu-x86_64 -cpu $HASWELL "$@"
    BLOCKOPS_ISA=avx2 expect_same_bits qemu-x86_64 -cpu $HASWELL "$@"
}

[ -d "$sysroot/site/pytest" ] || unpack_foreign_python
compiler=$machine-linux-gnu-gcc
CC="$compiler -isystem $sysroot/usr/include -I$sysroot/usr/include/python$(foreign_version)" \
    CFLAGS=-DNDEBUG LDSHARED="$compiler -shared" BLOCKOPS_CFLAGS=$WARNINGS \
    _PYTHON_HOST_PLATFORM=linux-$machine SETUPTOOLS_EXT_SUFFIX=.so enter_build "$machine"
export PYTHONPATH=$PYTHONPATH:$sysroot/site
foreign_python=(-L "$sysroot" "$sysroot/usr/bin/python3")

if [ $machine = x86_64 ]; then
    check_older_x86 "${foreign_python[@]}"
    qemu-x86_64 -cpu $HASWELL "${foreign_python[@]}" -m pytest -q "${KERNEL_TESTS[@]}" --seeds=20
else
    # The Cortex-A53 has nothing beyond ARMv8.0.
    expect_config "NumPy .*, aarch64" qemu-aarch64 -cpu cortex-a53 "${foreign_python[@]}"
    expect_same_bits qemu-aarch64 -cpu cortex-a53 "${foreign_python[@]}"
    qemu-aarch64 -cpu cortex-a53 "${foreign_python[@]}" -m pytest -q "${KERNEL_TESTS[@]}" --seeds=20
    cd "$ROOT"
    unset PYTHONPATH
    check_older_x86 "$PYTHON"
fi
