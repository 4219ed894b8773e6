"""Logs whose true values are known."""

import numpy as np
import pandas as pd

LOG = "action,reward,p,age\n10,1,0.5,30\n9,0,0.25,41.5\n10,2.5,0.5,19\n"
PAYS, PLAYED = np.array([[0.4, 0.2], [0.8, 0.7]]), np.array([[0.9, 0.1], [0.1, 0.9]])


def two_kinds():
    """Each arm is played half the time, but mostly for one kind of row. Rewards have no noise."""
    kind, action = np.repeat([[0, 0, 1, 1], [0, 1, 0, 1]], [9000, 1000, 1000, 9000], axis=1)
    columns = {"action": action, "reward": PAYS[kind, action], "p": PLAYED[kind, action]}
    return pd.DataFrame(columns | {"kind": kind}).sample(frac=1, random_state=0)
