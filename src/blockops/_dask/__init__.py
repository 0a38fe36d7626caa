"""The work behind `blockops.dask`."""
