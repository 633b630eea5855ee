"""Selection of the prefixes that an evaluation scores."""

import numpy as np

from foretrace.evaluation import scoring
from foretrace.inference.batch import EncodedCases


def test_select_prefixes_limits_prefix_count_of_long_case():
    case_starts = np.repeat([0, 3], [3, 8000])
    rows = scoring.select_prefixes(EncodedCases(case_starts, None, np.zeros(len(case_starts)), None, None)).rows
    assert rows[:3].tolist() == [0, 1, 3]
    assert len(rows) <= 2 + scoring.MAX_PREFIXES_PER_CASE
    assert rows[-1] > 7900
