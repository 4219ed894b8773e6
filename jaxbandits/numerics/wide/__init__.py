"""These draws and distributions work in float64, since float32 counts near 10^9 are 64 apart.

They do so whether or not JAX has 64 bits enabled. Arithmetic on a float64 result needs
`jax.enable_x64(True)` around it, or JAX cuts it to 32 bits.
"""
