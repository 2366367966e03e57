"""The data of the demos: one real table, and generators of synthetic cohorts."""

import pandas as pd


def breast_cancer() -> pd.DataFrame:
    """Breast Cancer Wisconsin (Diagnostic), by Wolberg, Mangasarian and Street.

    Returns
    -------
    pandas.DataFrame
        569 patients, as scikit-learn ships them: `patient` (a row number), `diagnosis`, and 30
        measurements of cell nuclei.

    Examples
    --------
    >>> breast_cancer()["diagnosis"].value_counts().to_dict()
    {'benign': 357, 'malignant': 212}
    """
    from sklearn.datasets import load_breast_cancer

    data = load_breast_cancer(as_frame=True)
    cohort = data.data.copy()
    cohort.insert(0, "diagnosis", data.target_names[data.target])
    cohort.insert(0, "patient", [f"p{row + 1:03}" for row in range(len(cohort))])
    return cohort
