"""This layer holds bits, draws, argmax, sums and array idioms. It knows nothing of bandits."""
