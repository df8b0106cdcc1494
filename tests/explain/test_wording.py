import numpy as np

from cbm_components.explain.wording import format_against


def test_a_score_under_its_threshold_is_never_written_as_equal_or_over():
    rng = np.random.default_rng(0)
    for threshold in (0.001, 0.005, 0.995, 0.999, *rng.uniform(0.01, 0.99, 200)):
        score = threshold * (1 - 10 ** rng.uniform(-7, -1))
        low, high = format_against(score, threshold)
        assert low != high
        assert float(low.strip("<>")) <= float(high.strip("<>"))
    assert format_against(0.334, 0.331) == ("0.33", "0.33")
