# The windows of one input shape.

cdef int read_ranking(ranking, int ndim, bo_ranking *into) except -1:
    cdef uint64_t seen = 0
    cdef int axis
    into.count = 0
    for axis in ranking or ():
        require(0 <= axis < ndim and not seen >> axis & 1, "a ranking must name distinct axes")
        seen |= <uint64_t>1 << axis
        into.axes[into.count] = axis
        into.count += 1
    return 0


cdef object ranking_tuple(const bo_ranking *ranking):
    return tuple([ranking.axes[place] for place in range(ranking.count)]) if ranking.count else None


def ranking_of(cnp.ndarray array not None):
    """The axes longer than 1 from the outermost in memory, or None for C order."""
    cdef held_tensor held
    cdef bo_ranking ranking
    bo_rank_axes(hold(&held, array, "x"), &ranking)
    return ranking_tuple(&ranking)


cdef bo_span span_within(positions, int64_t size) except *:
    cdef bo_span span = bo_span(positions.start, positions.stop)
    require(0 <= span.begin <= span.end <= size, "a range lies outside its axis")
    return span


@cython.final
cdef class Geometry:
    """The library makes it and checks it, also from stored axes. A box is a range on each axis."""

    cdef bo_geometry g

    def __cinit__(self, input_shape=None, int first_axis=0, axes=()):
        cdef int64_t shape[BO_MAX_DIMS]
        cdef bo_axis stored[BO_MAX_POOLED_AXES]
        if input_shape is None:
            return
        require(len(axes) <= BO_MAX_POOLED_AXES, "too many axes are pooled")
        for i, axis in enumerate(axes):
            size, outputs, kernel, stride, dilation, before, after, adaptive = axis
            stored[i] = bo_axis(size, outputs, kernel, stride, dilation, before, after, adaptive)
        cdef int ndim = read_shape(tuple(input_shape), shape)
        check(bo_restore_geometry(&self.g, bo_pooled_shape(ndim, first_axis, len(axes), &shape[0]), stored))

    def __reduce__(self):
        return Geometry, (self.input_shape, self.first_axis, tuple(map(tuple, self.axes)))

    @property
    def input_shape(self):
        return shape_tuple(self.g.ndim, self.g.input_shape)

    @property
    def output_shape(self):
        return shape_tuple(self.g.ndim, self.g.output_shape)

    @property
    def first_axis(self):
        return self.g.first_axis

    @property
    def pooled(self):
        return range(self.g.first_axis, self.g.first_axis + self.g.rank)

    @property
    def axes(self):
        return tuple([Axis(**self.g.axes[i]) for i in range(self.g.rank)])

    @property
    def argmax_dtype(self):
        cdef bo_dtype dtype
        check(bo_argmax_dtype(&self.g, &dtype))
        return DTYPES[dtype]

    cpdef int check_gradient(self, tuple shape) except -1:
        if shape != self.output_shape:
            raise ValueError(
                f"grad has shape {shape}, but pooling {self.input_shape} gives {self.output_shape}"
            )
        return 0

    def stored_order(self, ranking):
        """The axes of a stored argmax, from the outermost."""
        cdef bo_ranking ranked
        cdef uint8_t order[BO_MAX_DIMS]
        read_ranking(ranking, self.g.ndim, &ranked)
        bo_pooling_order(&self.g, &ranked, order)
        return tuple([order[place] for place in range(self.g.ndim)])

    def windows_over(self, tuple inputs not None):
        box = list(inputs)
        for i, dim in enumerate(self.pooled):
            span = bo_windows_over(&self.g.axes[<int>i], span_within(box[dim], self.g.axes[<int>i].size))
            box[dim] = range(span.begin, span.end)
        return tuple(box)

    def inputs_under(self, tuple windows not None):
        box = list(windows)
        for i, dim in enumerate(self.pooled):
            span = bo_inputs_under(&self.g.axes[<int>i], span_within(box[dim], self.g.axes[<int>i].outputs))
            box[dim] = range(span.begin, span.end)
        return tuple(box)

    def part(self, tuple windows not None):
        """The geometry in which the inputs under some windows give just those."""
        cdef bo_axis axis
        axes = []
        for i, dim in enumerate(self.pooled):
            span = span_within(windows[dim], self.g.axes[<int>i].outputs)
            axis = self.g.axes[<int>i]
            if axis.adaptive:
                # Their pattern starts again wherever a window starts exactly on an input's edge.
                require(span.begin * axis.size % axis.outputs == 0 == span.end * axis.size % axis.outputs,
                        "adaptive windows can be parted only where their pattern repeats")
                axis.size = (span.end - span.begin) * axis.size // axis.outputs
                axis.outputs = span.end - span.begin
            else:
                axis = bo_part_of_axis(&axis, span)
            axes.append(Axis(**axis))
        return Geometry(tuple(map(len, self.inputs_under(windows))), self.first_axis, axes)

    def window_spans(self, int dim, windows):
        """Where some windows along axis `dim` start and stop, padding included: an array of two rows."""
        return self.spans(dim, windows, False)

    def cover_spans(self, int dim, inputs):
        """Where the windows over each of some inputs start and stop."""
        return self.spans(dim, inputs, True)

    cdef object spans(self, int dim, positions, bint of_inputs):
        require(dim in self.pooled, "that axis is not pooled")
        cdef const bo_axis *axis = &self.g.axes[dim - self.g.first_axis]
        cdef bo_span found, asked = span_within(positions, axis.size if of_inputs else axis.outputs)
        cdef int64_t at, count = asked.end - asked.begin
        bounds = np.empty((2, count), np.int64)
        cdef int64_t *starts = int64s_of(bounds)
        for at in range(asked.begin, asked.end):
            found = bo_windows_over(axis, bo_span(at, at + 1)) if of_inputs else bo_window_span(axis, at)
            starts[at - asked.begin], starts[count + at - asked.begin] = found.begin, found.end
        return bounds
