"""Tables as LaTeX."""

import numpy as np
import pandas as pd
import pytest

from jaxbandits import analysis

from .examples import GRIDS


def test_latex_has_intervals_and_leaves_names_as_text():
    index = pd.MultiIndex.from_tuples(
        [("[a]_b & 5% \\input{x}", 0.5), ("$x^2$--~#<", np.nan)], names=["policy", "n_arms"]
    )
    columns = {
        "mean": [12.345, -3.0],
        "low": [11.04, np.nan],
        "high": [13.66, np.nan],
        "p_value": [1.6e-4, np.nan],
        "seeds": [10, 1],
    }
    assert analysis.to_latex(pd.DataFrame(columns, index)).splitlines() == [
        r"\begin{tabular}{llrrr}",
        r"\toprule",
        r"policy & n\_arms & mean [interval] & p\_value & seeds \\",
        r"\midrule",
        r"{[}a{]}\_b \& 5\% \textbackslash{}input\{x\} & 0.5 & $12.3$ [$11.0$, $13.7$] "
        r"& $1.60 \times 10^{-4}$ & $10$ \\",
        r"\$x\textasciicircum{}2\$-{}-\textasciitilde{}\#\textless{} &  & $-3.00$ & -- & $1$ \\",
        r"\bottomrule",
        r"\end{tabular}",
    ]
    assert r"mean [90\% interval]" in analysis.to_latex(analysis.summary(GRIDS, level=0.9))
    with pytest.raises(TypeError, match="takes a table"):
        analysis.to_latex(GRIDS)
