"""The fastest peer, for speed.py: PCA, k-means and cleanlab's underperforming_group. Run it in its own environment."""

import sys
import time

import numpy as np
from cleanlab import Datalab
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA

if __name__ == "__main__":
    given = dict(np.load(sys.argv[1]))
    started = time.perf_counter()
    reduced = PCA(50, random_state=0).fit_transform(given["embeddings"])
    clusters = KMeans(50, n_init=1, random_state=0).fit_predict(reduced)
    lab = Datalab({"label": given["labels"]}, label_name="label", verbosity=0)
    lab.find_issues(pred_probs=given["probabilities"], issue_types={"underperforming_group": {"cluster_ids": clusters}})
    lab.get_issues("underperforming_group")
    print(time.perf_counter() - started)
