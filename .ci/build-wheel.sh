#!/bin/bash
# Builds the wheel of one platform into dist/, and audits it.
source .ci/platforms.sh
use_platform "$1"
enter_platform_copy "wheel-$PLATFORM"

# setuptools puts every LICENSE* file into the wheel.
add_libgomp_licence() {
    cp /usr/share/common-licenses/GPL-3 LICENSE.libgomp.txt
    cp "$ENVIRONMENTS/$1"/share/licenses/*/RUNTIME.LIBRARY.EXCEPTION.gomp_copy LICENSE.libgomp.exception.txt
}

prepare_linux() {
    local compiler=gcc
    if [ "$PLATFORM" != "$HOST_PLATFORM" ]; then
        compiler=$MACHINE-linux-gnu-gcc
        case $MACHINE in
        aarch64) need_debian gcc-aarch64-linux-gnu libc6-dev-arm64-cross ;;
        x86_64) need_debian gcc-x86-64-linux-gnu libc6-dev-amd64-cross ;;
        esac
        export CC=$compiler CFLAGS=-DNDEBUG _PYTHON_HOST_PLATFORM=linux-$MACHINE
    fi
    # Only the link needs the old C library, so the host's wheel has the very objects that `make test` tests.
    export LDSHARED="$compiler -shared --sysroot=$SYSROOT -B$SYSROOT/usr/lib64 -L$SYSROOT/usr/lib64 \
        -L$SYSROOT/lib64 -L$ENVIRONMENT/lib -s -Wl,--as-needed"
    add_libgomp_licence "$PLATFORM"
}

prepare_windows() {
    need_debian gcc-mingw-w64-x86-64-posix
    export CC=x86_64-w64-mingw32-gcc-posix CFLAGS=-DNDEBUG _PYTHON_HOST_PLATFORM=win-amd64 SETUPTOOLS_EXT_SUFFIX=.pyd
    export LDSHARED="$CC -shared -static -s $ENVIRONMENT/python3.dll"
    # Python's headers set the first only for MSVC. Cython has tests that a long of 32 bits cannot pass.
    BLOCKOPS_MODULE_CFLAGS+=" -DMS_WIN64 -Wno-type-limits"
    cp /usr/share/doc/mingw-w64-common/copyright LICENSE.mingw-w64.txt
    (use_platform "$HOST_PLATFORM" && add_libgomp_licence "$PLATFORM")
}

# Bundles libgomp under a unique name, as PEP 600 asks, and checks the tag.
audit_linux() {
    local report
    PATH=$(dirname "$PYTHON"):$PATH quietly "$PYTHON" -m auditwheel repair --no-update-tags \
        --ldpaths "$ENVIRONMENT/lib" --wheel-dir repaired "$1"
    mv repaired/*.whl "$1"
    report=$("$PYTHON" -m zipfile --list "$1")
    grep -oE "^blockops.libs/libgomp-[0-9a-f]{8}\S*" <<<"$report" || fail "libgomp is missing from: $report"
    report=$("$PYTHON" -m auditwheel show "$1" | tr -s '\n ' ' ')
    grep -oE "consistent with the following platform tag: \"manylinux_2_(5|12|17)_$MACHINE\"" <<<"$report" ||
        fail "$report"
}

audit_windows() {
    local libraries
    libraries=$(find build/lib.wheel -name '*.pyd' -exec x86_64-w64-mingw32-objdump -p {} + | grep 'DLL Name')
    ! grep -viE ' (kernel32|msvcrt|python3)\.dll' <<<"$libraries" || fail "Windows has no such library"
}

case $PLATFORM in
linux-*) system=linux ;;
win-64) system=windows ;;
*) fail "there is no wheel for $PLATFORM" ;;
esac
"prepare_$system"
[ "$PLATFORM" = "$HOST_PLATFORM" ] || export BLOCKOPS_CFLAGS="$WARNINGS ${BLOCKOPS_CFLAGS:-}"
quietly "$PYTHON" -m build --wheel --no-isolation
wheel=(dist/*.whl)
"audit_$system" "$wheel"
"$PYTHON" -m abi3audit --strict --summary "$wheel"
mkdir -p "$ROOT/dist"
rm -f "$ROOT"/dist/*-"$TAG".whl
cp "$wheel" "$ROOT/dist"
du -h "$wheel"
