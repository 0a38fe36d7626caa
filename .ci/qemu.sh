# Runs a Linux wheel under qemu, with the oldest C library, Python and NumPy that it supports.
source .ci/platforms.sh
need_debian qemu-user

# qemu warns at every thread about these system features, which it lacks.
HASWELL=Haswell,-pcid,-x2apic,-tsc-deadline,-hle,-invpcid,-rtm
# It has nothing beyond ARMv8.0.
OLDEST_ARM=cortex-a53

# Usage: emulate PLATFORM CPU [FOLDER]. Sets `python` to a script that is also its own sys.executable.
# Packages in FOLDER come before the usual ones.
emulate() {
    use_platform "$1"
    [ -d "$WORK/$PLATFORM" ] || unpack_wheel "${OLDEST_PACKAGES[@]}"
    python=$WORK/python
    cat >"$python" <<END
#!/bin/sh
exec qemu-$MACHINE -cpu $2 -L "$SYSROOT" -0 "\$0" -E "LD_LIBRARY_PATH=$SYSROOT/lib64" \\
    -E "PYTHONHOME=$ENVIRONMENT" -E "PYTHONPATH=${3:+$3:}$WORK/$PLATFORM:\$PYTHONPATH" "$ENVIRONMENT/bin/python" "\$@"
END
    chmod +x "$python"
    "$python" -c "import os; assert os.confstr('CS_GNU_LIBC_VERSION') == 'glibc 2.17'"
}

# Their kernel tests take most of the time under qemu, so check-emulated.sh has them. The first matches bfloat16.
RARER_FLOATS="float16 or float64"
