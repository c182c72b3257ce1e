"""Choose and tune a digit classifier. Needs the `sklearn` extra."""

from scipy.stats import loguniform
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler
from sklearn.svm import SVC

from halve.sklearn import HyperbandSearchCV

SCALERS = [StandardScaler(), MinMaxScaler()]
SPACE = [
    {"scale": SCALERS, "model": [SVC()], "model__C": loguniform(0.1, 100), "model__gamma": (1e-4, 1, "log")},
    {"scale": SCALERS, "model": [KNeighborsClassifier()], "model__n_neighbors": (1, 15, "int")},
]


def main():
    X, X_test, y, y_test = train_test_split(*load_digits(return_X_y=True), random_state=0)
    pipeline = Pipeline([("scale", StandardScaler()), ("model", SVC())])
    search = HyperbandSearchCV(pipeline, SPACE).fit(X, y)
    for bracket in search.brackets_:
        print("{n_candidates} candidates from {min_resource} rows: {best_score:.4f}".format(**bracket))
    print(search.best_params_)
    print(f"held-out accuracy {search.score(X_test, y_test):.4f} after {search.total_time_:.1f} s")
    return search


if __name__ == "__main__":
    main()
