"""Ctrl-C ends a search, and no fit starts behind the user's back."""

import subprocess
import sys

import pytest

CODE = """if True:
    import asyncio, os, signal, sys, threading, time, joblib, numpy
    from sklearn.linear_model import Ridge
    from halve.sklearn import SuccessiveHalvingSearchCV

    signal.signal(signal.SIGINT, signal.default_int_handler)
    started, first = [], threading.Lock()

    class Slow(Ridge):
        def fit(self, X, y):
            started.append(self)
            if first.acquire(blocking=False):
                os.kill(os.getpid(), signal.SIGINT)
            time.sleep(0.12)
            return super().fit(X, y)

    def search(n_jobs):
        started.clear()
        X = numpy.arange(80.0).reshape(40, 2)
        try:
            with joblib.parallel_config(backend="threading"):
                SuccessiveHalvingSearchCV(Slow(), {"alpha": [1]}, 1, cv=20, n_jobs=n_jobs).fit(X, X[:, 0])
        except KeyboardInterrupt:
            for thread in threading.enumerate():
                if thread.name.startswith(("halve", "AnyIO")):
                    thread.join(1)
            print(len(started))
        first.release()

    async def notebook():
        search(1)

    search(1)
    search(2)
    asyncio.new_event_loop().run_until_complete(notebook())
"""


@pytest.mark.skipif(sys.platform == "win32", reason="os.kill can't send Ctrl-C")
def test_an_interrupted_candidate_does_not_run_its_other_folds():
    n_fits = subprocess.check_output([sys.executable, "-c", CODE], text=True, timeout=60).split()
    assert [int(n) <= 10 for n in n_fits] == [True] * 3
