"""A rolling-quantile backtest as a data scientist would write it, with ADWIN for drift."""

import sys

import numpy as np
import pandas as pd
from river.drift import ADWIN

false_alarms = judged = drifts = 0
for _, group in pd.read_csv(sys.argv[1], dtype={"country": "category"}).groupby("country"):
    scores, negative = group["score"].to_numpy(), group["label"].to_numpy() == 0
    negatives, before = scores[negative], np.cumsum(negative)
    for start in range(1000, len(scores), 1000):
        known = before[start - 1]
        threshold = np.quantile(negatives[max(0, known - 10_000) : known], 0.99)
        block = scores[start : start + 1000][negative[start : start + 1000]]
        false_alarms += np.count_nonzero(block > threshold)
        judged += len(block)
    detector = ADWIN()
    for score in negatives.tolist():
        detector.update(score)
        drifts += detector.drift_detected
print(judged, false_alarms, drifts)
