"""The public functions. With `_kernels`, this is all of blockops that an adapter may import."""
