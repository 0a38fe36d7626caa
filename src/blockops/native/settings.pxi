# The library's settings, and what it tells of its calls.

cdef extern from *:
    const char *compiler_version "__VERSION__"

COMPILER = compiler_version.decode()


cdef tuple names_of(const char *(*name)(int32_t) noexcept nogil):
    cdef list names = []
    while name(len(names)) != NULL:
        names.append(name(len(names)).decode())
    return tuple(names)


cdef int64_t exchange(bo_setting setting, int64_t value) except? -1:
    cdef int64_t old = bo_get_setting(setting)
    check(bo_set_setting(setting, value))
    return old


ISAS, METHODS = names_of(bo_isa_name), names_of(bo_method_name)


def isa():
    return ISAS[bo_get_setting(BO_ISA)]


def select_isa(name):
    exchange(BO_ISA, ISAS.index(name))


def force_method(name):
    """Tests make pooling take one of METHODS wherever it can. None lets it choose again."""
    exchange(BO_FORCED_METHOD, -1 if name is None else METHODS.index(name))


def set_work_per_share(int64_t work):
    """Returns the old value. Tests lower it, to split small arrays."""
    return exchange(BO_WORK_PER_SHARE, work)


def set_uncached_bytes(int64_t size):
    """Returns the old value. Tests lower it, to write small results past the cache."""
    return exchange(BO_UNCACHED_BYTES, size)


def take_trace():
    cdef bo_trace trace = bo_take_trace()
    return {
        "method": None if trace.method == NULL else trace.method.decode(),
        "loops_listed": trace.loops_listed,
        "loops_run": trace.loops_run,
        "temporary_bytes": trace.temporary_bytes,
        "shares": trace.shares,
    }
