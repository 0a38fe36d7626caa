"""The marks that tell PyTorch's profiler who ran a call. native/marks.h has those that C kernels leave."""

TAKEN = "blockops: taken"
LEFT_AS_SHORT = "blockops: left, short"
LEFT_FOR_CPU = "blockops: left, CPU"
LEFT_AS_UNUSUAL = "blockops: left, unusual"
LEFT_AS_CHOSEN = "blockops: left, chosen"
LEFT_AS_WATCHED = "blockops: left, watched"
