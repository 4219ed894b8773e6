"""The engine takes a call to its result, through batches, compilation, threads and Dask."""
