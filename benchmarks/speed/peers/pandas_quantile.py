"""The 99th percentile of a file's negatives."""

import sys

import numpy as np
import pandas as pd

frame = pd.read_csv(sys.argv[1], usecols=["score", "label"])
negatives = frame["score"].to_numpy()[frame["label"].to_numpy() == 0]
print(len(negatives), np.quantile(negatives, 0.99))
