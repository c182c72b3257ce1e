import subprocess
import sys

import pytest

import halve


def test_a_framework_is_needed_only_by_its_own_callback():
    code = """if True:
        import sys, halve.callbacks
        halve.callbacks.LightGBM("auc")
        frameworks = "keras lightgbm lightning pytorch_lightning torch transformers xgboost".split()
        assert not set(frameworks) & set(sys.modules)
        sys.modules.update(dict.fromkeys(frameworks))
        from halve.callbacks import *
        for callback in (Keras, Lightning, Transformers, XGBoost):
            try:
                callback("loss")
            except ImportError as error:
                print(error)
    """
    told = subprocess.check_output([sys.executable, "-c", code], text=True)
    assert told.count("could not import its framework") == 4


@pytest.mark.parametrize("metric", ["", None, ["auc"]])
def test_the_metric_must_be_a_name(metric):
    with pytest.raises(halve.DefinitionError, match="name of a metric"):
        halve.callbacks.LightGBM(metric)
