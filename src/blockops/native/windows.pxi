# Reads users' pooling arguments. Plain ints, in lists or not, never leave C: small calls would notice.

cdef extern from "Python.h":
    long long PyLong_AsLongLongAndOverflow(object, int *)

cdef dict NAMED_PADDINGS = {"valid": BO_EXPLICIT, "same": BO_SAME, "same_lower": BO_SAME_LOWER}


cdef inline int64_t read_size(str name, value, int64_t least) except? -1:
    cdef int overflows = 0
    cdef int64_t size = PyLong_AsLongLongAndOverflow(value, &overflows) if type(value) is int else -1
    return size if size >= least else integer(name, frozen(value), least, STREAM_LENGTH)


cdef inline bint read_flag(str name, value) except -1:
    return value is True or (value is not False and flag(name, value))


cdef inline object entries_of(value):
    return value if type(value) is tuple or type(value) is list else as_tuple(value)


cdef object for_each_axis(str name, value, int count):
    """A sequence of `count` entries, or of one for all the axes."""
    entries = entries_of(value)
    if len(entries) != 1 and len(entries) != count:
        raise ValueError(f"{name} must have one entry for each of {count} pooled axes, got {show(value)}")
    return entries


cdef int read_sizes(str name, value, int count, int64_t *into) except -1:
    cdef int i
    if type(value) is int:
        into[0] = into[1] = into[2] = read_size(name, value, 1)
        return 0
    entries = for_each_axis(name, value, count)
    for i in range(count):
        into[i] = read_size(name, entries[i % len(entries)], 1)
    return 0


cdef int read_sides(entry, bo_window *window) except -1:
    if type(entry) is int:
        window.before = window.after = read_size("padding", entry, 0)
        return 0
    sides = entries_of(entry)
    if len(sides) != 1 and len(sides) != 2:
        raise ValueError(f"padding of an axis must be an integer or (before, after), got {show(entry)}")
    window.before = read_size("padding", sides[0], 0)
    window.after = read_size("padding", sides[len(sides) - 1], 0)
    return 0


cdef int read_padding(padding, int count, bo_window *windows) except -1:
    cdef int i
    if isinstance(padding, str):
        if padding not in NAMED_PADDINGS:
            raise ValueError(
                f"padding must be integers, 'valid', 'same' or 'same_lower', got {show(padding)}"
            )
        for i in range(count):
            windows[i].padding = NAMED_PADDINGS[padding]
    elif type(padding) is int or (count == 1 and len(entries_of(padding)) == 2):
        for i in range(count):
            read_sides(padding, &windows[i])
    else:
        entries = for_each_axis("padding", padding, count)
        for i in range(count):
            read_sides(entries[i % len(entries)], &windows[i])
    return 0


cdef int read_windows(bo_window *windows, int count, kernel_size, stride, dilation) except -1:
    cdef int64_t kernels[BO_MAX_POOLED_AXES]
    cdef int64_t strides[BO_MAX_POOLED_AXES]
    cdef int64_t dilations[BO_MAX_POOLED_AXES]
    read_sizes("kernel_size", kernel_size, count, kernels)
    read_sizes("stride", kernel_size if stride is None else stride, count, strides)
    read_sizes("dilation", dilation, count, dilations)
    for i in range(count):
        windows[i] = bo_window(kernels[i], strides[i], dilations[i], BO_EXPLICIT, 0, 0, False)
    return 0


cdef int refuse_both(axes, channels_last) except -1:
    if read_flag("channels_last", channels_last):
        raise ValueError(f"give either axes or channels_last=True, got both (axes={show(axes)})")
    return 0


cdef bo_pooled_shape read_axes(tuple shape, axes, channels_last, int64_t *sizes) except *:
    cdef int i, count, ndim = read_shape(shape, sizes)
    cdef int64_t axis, first = 0
    if axes is None:
        first = 1 if read_flag("channels_last", channels_last) else 2
        if not 3 <= ndim <= 5:
            raise ValueError(
                f"the input must have a batch axis, a channel axis and 1 to 3 more, got shape {shape}; "
                "axes= names the pooled axes of any other array"
            )
        return bo_pooled_shape(ndim, first, ndim - 2, sizes)
    refuse_both(axes, channels_last)
    entries = (axes,) if type(axes) is int else entries_of(axes)
    count = min(len(entries), BO_MAX_POOLED_AXES + 1)
    cdef bint are_adjacent = 1 <= count <= BO_MAX_POOLED_AXES
    for i in range(count):
        entry = entries[i]
        if type(entry) is not int or not -ndim <= entry < ndim:
            entry = integer(f"each of axes {show(axes)} for shape {shape}", frozen(entry), -ndim, ndim)
        axis = (<int64_t>entry + ndim) % ndim
        first = axis if i == 0 else first
        are_adjacent &= axis == first + i
    if not are_adjacent:
        raise ValueError(f"axes must be 1 to 3 adjacent axes in rising order, got {show(axes)}")
    return bo_pooled_shape(ndim, first, count, sizes)


def pooled_axes(tuple shape not None, axes, channels_last):
    cdef int64_t sizes[BO_MAX_DIMS]
    cdef bo_pooled_shape pooled = read_axes(shape, axes, channels_last, sizes)
    return range(pooled.first_axis, pooled.first_axis + pooled.rank)


def window_geometry(tuple shape not None, axes, channels_last, kernel_size, stride, padding, dilation,
                    ceil_mode):
    cdef int64_t sizes[BO_MAX_DIMS]
    cdef bo_window windows[BO_MAX_POOLED_AXES]
    cdef bo_pooled_shape pooled = read_axes(shape, axes, channels_last, sizes)
    cdef bint rounds_up = read_flag("ceil_mode", ceil_mode)
    read_windows(windows, pooled.rank, kernel_size, stride, dilation)
    read_padding(padding, pooled.rank, windows)
    for i in range(pooled.rank):
        windows[i].ceil_mode = rounds_up
    cdef Geometry geometry = Geometry.__new__(Geometry)
    check(bo_window_geometry(&geometry.g, pooled, windows))
    return geometry


cdef int read_output_size(output_size, int count, const int64_t *sizes, int64_t *into) except -1:
    entries = (output_size,) if type(output_size) is int else for_each_axis("output_size", output_size, count)
    for i in range(count):
        wanted = entries[i % len(entries)]
        into[i] = sizes[i] if wanted is None else read_size("output_size", wanted, 1)
    return 0


def adaptive_geometry(tuple shape not None, axes, channels_last, output_size):
    cdef int64_t sizes[BO_MAX_DIMS]
    cdef int64_t outputs[BO_MAX_POOLED_AXES]
    cdef bo_pooled_shape pooled = read_axes(shape, axes, channels_last, sizes)
    read_output_size(output_size, pooled.rank, sizes + pooled.first_axis, outputs)
    cdef Geometry geometry = Geometry.__new__(Geometry)
    check(bo_adaptive_geometry(&geometry.g, pooled, outputs))
    return geometry


# The rest check what they can before the input's rank is known.

cdef int implied_rank(axes, tuple values) except -1:
    count = max([len(as_tuple(value)) for value in (values if axes is None else (axes,))])
    return min(max(count, 1), BO_MAX_POOLED_AXES)


def check_axes(axes, channels_last):
    read_flag("channels_last", channels_last)
    if axes is not None:
        refuse_both(axes, channels_last)
        entries = [integer(f"each of axes {show(axes)}", axis) for axis in as_tuple(axes)]
        # The rank decides whether an axis that counts from the end follows one that does not.
        gaps = [b - a for a, b in zip(entries, entries[1:]) if (a < 0) == (b < 0)]
        if not 1 <= len(entries) <= BO_MAX_POOLED_AXES or set(gaps) - {1}:
            raise ValueError(f"axes must be 1 to 3 adjacent axes in rising order, got {show(axes)}")


def check_window(axes, kernel_size, stride, padding, dilation):
    cdef bo_window windows[BO_MAX_POOLED_AXES]
    cdef int count = implied_rank(axes, (kernel_size, stride, dilation))
    read_windows(windows, count, kernel_size, stride, dilation)
    read_padding(padding, count if count > 1 else implied_rank(axes, (padding,)), windows)


def check_output_size(axes, output_size):
    cdef int64_t sizes[BO_MAX_POOLED_AXES]
    memset(sizes, 0, sizeof(sizes))
    read_output_size(output_size, implied_rank(axes, (output_size,)), sizes, sizes)
