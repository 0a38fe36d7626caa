# The choice of instruction set.

cdef extern from *:
    const char *compiler_version "__VERSION__"

cdef const bo_kernels *kernels = bo_available_kernels(0)

COMPILER = compiler_version.decode()


def available_isas():
    names = []
    while bo_available_kernels(len(names)) != NULL:
        names.append(bo_available_kernels(len(names)).name.decode())
    return tuple(names)


def isa():
    return kernels.name.decode()


def select_isa(name):
    global kernels
    kernels = bo_available_kernels(available_isas().index(name))
