"""An edited objective is refused, and an unedited one resumes.

``«old|new»`` is the text of the first run and of the second, and ``# name.py`` starts another file.
"""

import json
import os
import re
import runpy
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

import halve

PRELUDE = """\
import argparse, dataclasses, functools, itertools, os, sys, tempfile, time, uuid
import halve
def run(objective, space={"x": [1, 2]}, **options):
    plan = halve.Plan.flat(2)
    return halve.Sweep(objective, space, plan, direction="maximize", checkpoint="run", **options).run_sync()
"""
PARSER = """\
parser = argparse.ArgumentParser()
parser.add_argument("--model", default="a")
parser.add_argument("--workers", type=int, default=1)
parser.add_argument("--tag", default=str(uuid.uuid4()))
parser.add_argument("--fast", action="store_true")
"""


def write(program, run):
    text = re.sub("«(.*?)\\|(.*?)»", rf"\{run + 1}", textwrap.dedent(program), flags=re.S)
    script, *others = re.split(r"^# (\S+\.py)\n", text, flags=re.M)
    Path("tune.py").write_text(PRELUDE + script.replace("PARSER\n", PARSER))
    for name, source in zip(others[::2], others[1::2], strict=True):
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text(source)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def twice(tmp_path, monkeypatch):
    """Runs both versions of a program in this process, which is quicker than in two, and stricter."""
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))

    def twice(program, arguments=""):
        for run, words in enumerate(("", arguments)):
            write(program, run)
            monkeypatch.syspath_prepend(tmp_path)
            monkeypatch.setattr(sys, "argv", ["tune.py", *words.split()])
            monkeypatch.setenv("JOB", str(run + 1))
            try:
                runpy.run_path(str(tmp_path / "tune.py"), run_name="__main__")
            except halve.CheckpointError as error:
                assert run == 1
                return str(error)
            finally:
                for name in ("helpers", "pack", "pack.inner", "pack.other"):
                    sys.modules.pop(name, None)
        return None

    return twice


EDITS = {
    "objective in tune.py": """
        def objective(config): return config["x"] «+|-» 1
        run(objective)
    """,
    "the objective": """
        def good(config): return 1
        def bad(config): return 0
        run(«good|bad»)
    """,
    "the lambda of the objective": "first, second = lambda c: 1, lambda c: «2|3»\nrun(second)",
    "MODEL in tune.py": """
        def objective(config): return len(MODEL)
        if __name__ == "__main__":
            MODEL = "«a|b»"
            run(objective)
    """,
    "deep in tune.py": """
        def deep(): return «1|2»
        def helper(): return [deep() for _ in "ab"][0]
        run(lambda config: helper())
    """,
    "doubled": """
        def doubled(function):
            @functools.wraps(function)
            def wrapper(config): return function(config) * «2|3»
            return wrapper
        @doubled
        def objective(config): return 1
        run(objective)
    """,
    "cached in tune.py": """
        @functools.lru_cache
        def cached(): return «1|2»
        run(lambda config: cached())
    """,
    "Base in tune.py": """
        class Base:
            @property
            def size(self): return «1|2»
        class Model(Base): ...
        run(lambda config: Model().size)
    """,
    "TOTAL": "TOTAL = 1\nTOTAL += «1|2»\nrun(lambda config: TOTAL)",
    "CFG in tune.py": "CFG = {}\nCFG['k'] = «1|2»\nrun(lambda config: CFG['k'])",
    "WORDS": "WORDS = ['a']\nWORDS.append('«b|c»')\nrun(lambda config: len(WORDS))",
    "FALLBACK": "FALLBACK = os.environ.get('NO_SUCH', '«a|b»')\nrun(lambda config: len(FALLBACK))",
    "load in tune.py": """
        def load(): return set(range(«3|4»))
        DATA = load()
        run(lambda config: len(DATA))
    """,
    "LAZY": """
        LAZY = None
        def prepare():
            global LAZY
            LAZY = «1|2»
        prepare()
        run(lambda config: LAZY)
    """,
    "args.model": """
        parser = argparse.ArgumentParser()
        parser.add_argument("-m", "--model", default="«a|b»")
        args = parser.parse_args()
        run(lambda config: len(args.model))
    """,
    "make.model": """
        def make(model): return lambda config: len(model)
        run(make("«a|b»"))
    """,
    "make.data": """
        def make(data): return lambda config: len(data)
        run(make(set(range(«3|4»))))
    """,
    "objective.scale": """
        def objective(config, scale): return scale
        run(functools.partial(objective, scale=2 * «3|4»))
    """,
    "objective.options": """
        def objective(config, **options): return len(options)
        run(functools.partial(objective, model="«a|b»"))
    """,
    "Trainer.model": """
        class Trainer:
            def __init__(self, model): self.model = model
            def score(self, config): return len(self.model)
        run(Trainer("«a|b»").score)
    """,
    "Scorer.weight": """
        @dataclasses.dataclass(slots=True)
        class Scorer:
            weight: int
            def __call__(self, config): return self.weight
        run(Scorer(«1|2»))
    """,
    "Loader.data": """
        class Loader:
            def __init__(self, data): self.data = data
            def __call__(self, config): return len(self.data)
        run(Loader(set(range(«3|4»))))
    """,
    "Child.model": """
        class Base:
            def __init__(self, model): self.model = model
            def __call__(self, config): return len(self.model)
        class Middle(Base):
            def __init__(self, name): super().__init__(name)
        class Child(Middle): ...
        run(Child("«a|b»"))
    """,
    "plugin in tune.py": """
        PLUGINS = {}
        def register(function): PLUGINS[function.__name__] = function
        @register
        def plugin(): return «1|2»
        run(lambda config: PLUGINS["plug" + "in"]())
    """,
    "score_one": """
        def score_one(config, example): return example «+|-» 1
        run(halve.over_examples(score_one, [1, 2]))
    """,
    "f in helpers.py": """
        import helpers
        run(lambda config: helpers.f())
        # helpers.py
        def f(): return «1|2»
    """,
    "X in helpers.py": """
        from helpers import *
        run(lambda config: len(X))
        # helpers.py
        X = {«1|2»}
    """,
    "by_name in helpers.py": """
        import helpers
        run(lambda config: getattr(helpers, "by_" + "name")())
        # helpers.py
        def by_name(): return «1|2»
    """,
    "K in other.py": """
        def objective(config):
            from pack.inner import f
            return f()
        run(objective)
        # pack/__init__.py
        # pack/inner.py
        from . import other
        def f(): return other.K
        # pack/other.py
        K = «1|2»
    """,
    "make.k in helpers.py": """
        from helpers import make as build
        run(build(«1|2»))
        # helpers.py
        def make(k): return lambda config: k
    """,
    "activation in tune.py": """
        def activation(): return «1|2»
        run(lambda config: config["f"](), {"f": [activation]})
    """,
    "Net in tune.py": """
        class Net:
            def size(self): return «1|2»
        run(lambda config: config["net"].size(), {"net": halve.Choice({"one": Net()})})
    """,
    "Listed in tune.py": """
        class Base: ...
        class Listed(Base):
            def size(self): return «1|2»
        run(lambda config: Base.__subclasses__()[0]().size())
    """,
    "Registered in tune.py": """
        class Base:
            kinds = {}
            def __init_subclass__(cls): Base.kinds[cls.__name__] = cls
        class Registered(Base):
            def size(self): return «1|2»
        run(lambda config: Base.kinds["Regis" + "tered"]().size())
    """,
    "Held.model": """
        class Held:
            def __init__(this, args): this.model = args.model
            def __call__(this, config): return len(this.model)
        run(Held(argparse.Namespace(model="«a|b»")))
    """,
    "Later.model": """
        class Later:
            def __call__(self, config): return len(self.model)
        objective = Later()
        objective.model = "«a|b»"
        run(objective)
    """,
    "Set.use.model": """
        class Set:
            def __init__(self): self.model = None
            def use(self, model): self.model = model
            def score(self, config): return len(self.model)
        objective = Set()
        objective.use("«a|b»")
        run(objective.score)
    """,
    "--model": """
        parser = argparse.ArgumentParser()
        parser.add_argument("--model", default="«a|b»")
        run(lambda config: len(parser.parse_args().model))
    """,
    "LONG": """
        SHORT, LONG = "a", "«b|c»"
        PROMPTS = {"short": SHORT, "long": LONG}
        run(lambda config: len(PROMPTS[max(PROMPTS)]) + len(PROMPTS["short"]))
    """,
    "made": 'exec("def made(config): return «1|2»")\nrun(made)',
}


@pytest.mark.parametrize("name", EDITS)
def test_an_edit_is_refused_by_name(twice, name):
    assert name in (twice(EDITS[name]) or "it resumed")


DATA = """\
import random
import numpy as np
import pandas as pd
def load(): return np.arange(6.0).reshape(3, 2), pd.DataFrame({"a": [1.0, None], "b": [3.0, 4.0]})
X, df = load()
ROWS = [{"a": uuid.uuid4().hex} for _ in "abc"]
"""
PREPARATIONS = [
    ("X -= X.«mean|max»()", "X"),
    ("X «-|+»= 1", "X"),
    ("«|X -= 1»", "X"),
    ("X[:, «0|1»] = 0", "X"),
    ("X[«0|1»] = 0", "X"),
    ("X[0] = «0|1»", "X.sum()"),
    ("X.fill(«0|1»)", "X"),
    ("np.clip(X, 0, «1|2», out=X)", "X"),
    ("for _ in range(«1|2»): X *= 2", "X"),
    ("df.dropna(«|axis=1, »inplace=True)", "df"),
    ("df['a'] = «0|1»", "df.values"),
    ("df['a'] = «0|1»\nY = df.drop(columns='b')", "Y"),
    ("df.loc[df.b > 3, 'a'] = «0|1»", "df['a']"),
    ("del df['«a|b»']", "df"),
    ("for name in ['«a|b»', 'b']: df[name] *= 2", "df"),
    ("«|random.shuffle(ROWS)»", "ROWS"),
    ("for row in ROWS: row['a'] = row['a'].«lower|upper»()", "ROWS"),
    ("def centre(data, by): data -= by\ncentre(X, «1|2»)", "X"),
    ("import helpers\nhelpers.centre(data=X)", "X"),
    ("random.seed(«1|2»)\nrandom.shuffle(ROWS)", "ROWS"),
    ("random.seed(«1|2»)\nY = [random.random() for _ in 'ab']", "Y"),
    ("SEED = «1|2»\nnp.random.seed(SEED)\nY = np.random.rand(2)", "Y"),
    ("np.random.seed(«1|2»)", "np.random.rand(2)"),
    ("def set_seed(n): np.random.seed(n)\nset_seed(«1|2»)\nY = np.random.rand(2)", "Y"),
    ("import helpers as torch\ntorch.manual_seed(«1|2»)\nY = torch.randn()", "Y"),
]


@pytest.mark.filterwarnings("ignore:The inplace keyword")
@pytest.mark.parametrize(("preparation", "read"), PREPARATIONS)
def test_how_the_data_is_prepared_counts(twice, preparation, read):
    rest = f"""
        def objective(config): return len([{read}])
        run(objective)
        # helpers.py
        from random import random as randn, seed as manual_seed
        def centre(data): data -= «1|2»
    """
    program = DATA + preparation + textwrap.dedent(rest)
    assert twice(program)
    os.remove("run")
    assert twice(re.sub("«.*?\\|(.*?)»", r"\1", program), "--workers 2") is None


DISPATCH = {
    "a decorator": "@size.register\ndef _(value: int): return «1|2»\n@size.register\ndef _(value: str): ...",
    "a type": "@size.register(«int|str»)\ndef _(value): return 1",
    "a call": "size.register(int, lambda value: «1|2»)",
    "a new one": "«|@size.register(int)\ndef _(value): return 1»",
}


@pytest.mark.parametrize("name", DISPATCH)
@pytest.mark.parametrize("is_imported", [False, True])
def test_what_is_registered_with_a_function_counts(twice, name, is_imported):
    size = "import functools\n@functools.singledispatch\ndef size(value): return 0\n"
    start = "from helpers import size\n" if is_imported else size
    assert twice(f"{start}{DISPATCH[name]}\nrun(lambda config: size(1))\n# helpers.py\n{size}")


NO_EDITS = {
    "layout": """
        «|# a comment»
        def objective(config):
            «|'''A docstring.'''»
            return «len('a')|len(
                "a",
            )»
        run(objective)
    """,
    "the rest of the script": """
        CFG = {"model": "a", "workers": «1|2»}
        def unused(): return «1|2»
        def objective(config): return len(CFG["model"])
        print(«1|2»)
        run(objective, concurrency=CFG["workers"], «|limits=halve.Limits(max_time=99)»)
    """,
    "a new option": """
        PARSER
        «|parser.add_argument("--more")»
        args = parser.parse_args()
        def train(options): return len(options.model)
        run(lambda config: train(args))
    """,
    "the method that runs the sweep": """
        class Experiment:
            def objective(self, config): return 1
            def run(self):
                options = {"direction": "maximize", "checkpoint": "run", "concurrency": «1|2»}
                halve.Sweep(self.objective, {"x": [1]}, halve.Plan.flat(1), **options).run_sync()
        Experiment().run()
    """,
    "another call of the factory": """
        def make(model):
            def helper(): return len(model)
            class Local:
                def size(self): return len(model)
            return lambda config: helper() + Local().size()
        run(make("a"))
        «|make("b")»
    """,
    "what only looks at the data, or comes after the sweep": """
        import random
        random.seed(0)
        ROWS = [random.random()]
        def show(rows): print(rows, «1|2»)
        def grow(rows): rows.append(«1|2»)
        show(ROWS)
        for row in ROWS: print(row, «1|2»)
        halve.Sweep(
            lambda config: len(ROWS), {"x": [1]}, halve.Plan.flat(1), direction="maximize", checkpoint="run"
        ).run_sync()
        random.seed(«1|2»)
        grow(ROWS)
    """,
    "a subclass that is not used": """
        class Base:
            def size(self): return 1
        class Other(Base):
            def size(self): return «1|2»
        run(lambda config: Base().size())
    """,
    "one more sweep in a loop": """
        for size in [2«|, 3»]:
            DATA = set(range(size))
            if size == 2:
                run(lambda config: len(DATA))
    """,
    "an API key": """
        API_KEY = "«first|second»"
        CLIENT = dict(model="a", api_key="«first|second»")
        run(lambda config: len(API_KEY) + len(CLIENT))
    """,
    "globals from outside": """
        START = time.time()
        OUT = f"runs/{uuid.uuid4()}"
        JOB = int(os.environ["JOB"])
        CFG = {"model": "a", "folder": tempfile.mkdtemp()}
        if JOB == 1:
            DEVICE = "cpu"
        else:
            DEVICE = "gpu"
        def stamp(): return time.time_ns()
        LATER = stamp() + 1
        run(lambda config: len([START, OUT, JOB, CFG["folder"], dict(**CFG), DEVICE, LATER]))
    """,
    "bound values from outside": """
        def objective(config, job, folder, start=time.time()): return len([job, folder, start])
        def make(port):
            out = uuid.uuid4().hex
            bound = functools.partial(objective, job=int(os.environ["JOB"]), folder=tempfile.mkdtemp())
            return lambda config: bound(config) + len([port, out])
        run(make(time.time_ns()))
    """,
    "attributes from outside": """
        @dataclasses.dataclass
        class Settings:
            job: str
            made: float = dataclasses.field(default_factory=time.time)
        class Trainer:
            def __init__(self, settings, port):
                self.settings, self.port, self.start = settings, port, time.time()
            def __call__(self, config):
                return len([self.settings.job, self.settings.made, self.port, self.start])
        run(Trainer(Settings(os.environ["JOB"]), port=time.time_ns()))
    """,
    "working state": """
        calls, LOG, STATS, CACHE, SLOT = 0, [], {"n": 0}, {}, [0]
        def note(log, stats):
            log.append(1)
            stats["n"] += 1
        def objective(config):
            global calls
            calls += 1
            SLOT[0] += 1
            note(LOG, STATS)
            return CACHE.setdefault(config["x"], 1)
        run(objective)
        run(objective)
    """,
    "bound working state": """
        class Counting:
            def __init__(self): self.calls = 0
            def count(self): self.calls += 1
        def make(log, numbers, counting):
            armed = 1
            def objective(config):
                nonlocal armed
                armed = 0
                log.append(armed)
                counting.count()
                return next(numbers)
            return objective
        objective = make([], itertools.count(), Counting())
        run(objective)
        run(objective)
        run(make([], itertools.count(), Counting()))
    """,
    "a switch that the program flips": """
        is_down = True
        def objective(config): return 1 if is_down else 2
        run(objective)
        is_down = False
        run(objective)
        os.remove("run")
    """,
    "an import in the objective": """
        def objective(config):
            import helpers
            return helpers.K + len([helpers.START])
        run(objective)
        run(objective)
        # helpers.py
        import time
        K, START = 1, time.time()
    """,
    "a file that is edited while it runs": """
        import helpers
        run(helpers.objective)
        with open("helpers.py", "w") as file: file.write("K = {2}\\ndef objective(config): return 2")
        run(helpers.objective)
        # helpers.py
        K = {1}
        def objective(config): return len(K)
    """,
}


@pytest.mark.parametrize("name", NO_EDITS)
def test_what_is_no_edit_resumes(twice, name):
    assert twice(NO_EDITS[name]) is None


READERS_OF_OPTIONS = {
    "an attribute": "args = parser.parse_args()\nrun(lambda config: len([args.model, args.tag]))",
    "an item": "cfg = vars(parser.parse_args())\nrun(lambda config: len([cfg['model'], cfg.get('tag')]))",
    "a derived global": """
        args = parser.parse_args()
        NAME = f"gpt-{args.model.upper()}"
        OUT = f"{args.tag}/{time.time()}"
        run(lambda config: len([NAME, OUT]))
    """,
    "a derived argument": """
        def objective(config, name, start): return len([name, start])
        def main():
            args = parser.parse_args()
            bound = functools.partial(objective, name=args.model * 2, start=time.time())
            run(bound, concurrency=args.workers)
        main()
    """,
    "all options, handed on": """
        def train(options): return len([options.model, options.tag])
        def main(args): run(lambda config: train(args), concurrency=args.workers)
        main(parser.parse_args())
    """,
    "a dict of all options, handed on": """
        def train(options): return len([options["model"], options["tag"]])
        cfg = vars(parser.parse_args())
        run(lambda config: train(cfg))
    """,
    "a dict that is spread": """
        args = parser.parse_args()
        KWARGS = {"model": args.model + "!", "tag": args.tag}
        run(lambda config: len(dict(**KWARGS)))
    """,
    "a global that main sets": """
        def main():
            global MODEL, JOB
            MODEL = parser.parse_args().model
            JOB = int(os.environ["JOB"])
            run(lambda config: len([MODEL, JOB]))
        main()
    """,
    "an attribute of the objective": """
        class Trainer:
            def __init__(self, args):
                self.model = args.model
                self.workers = args.workers
            def __call__(self, config): return len(self.model)
        run(Trainer(parser.parse_args()))
    """,
    "options that the objective holds": """
        class Trainer:
            def __init__(self, args): self.args = args
            def score(self, config): return len(self.args.model)
        def main():
            args = parser.parse_args()
            run(Trainer(args).score, concurrency=args.workers)
        main()
    """,
    "an attribute that is not the option's namesake": """
        class Trainer:
            def __init__(self, args): self.name = f"gpt-{args.model}"
            def __call__(self, config): return len(self.name)
        args = parser.parse_args()
        trainer = Trainer(args)
        run(lambda config: trainer(config))
    """,
    "an objective whose class is looked up": """
        class Trainer:
            def __init__(self, args): self.size = len(args.model * 2)
            def __call__(self, config): return self.size
        run({"only": Trainer}["only"](parser.parse_args()))
    """,
    "parsed in the objective": """
        def objective(config):
            args = parser.parse_args()
            return len([args.model, args.tag])
        run(objective)
    """,
    "parsed in a helper": """
        @functools.cache
        def get_args(): return parser.parse_known_args()[0]
        def name(args): return args.model
        run(lambda config: len(name(get_args())), concurrency=get_args().workers)
    """,
    "an option that makes the settings": """
        def load(name): return {"data": set(name)}
        args = parser.parse_args()
        CFG = {**load(args.model), **vars(args)}
        def train(settings): return len(settings["data"])
        run(lambda config: train(CFG))
    """,
    "a dataclass of all options": """
        @dataclasses.dataclass
        class Settings:
            model: str
            workers: int
            tag: str
            fast: bool
        SETTINGS = Settings(**vars(parser.parse_args()))
        def train(settings): return len(settings.model)
        run(lambda config: train(SETTINGS))
    """,
    "an option that the objective passes on by its name": """
        def train(options): return len(dict(model=options.model))
        args = parser.parse_args()
        TRAINERS = {"only": train}
        run(lambda config: max(TRAINERS.values())(args))
    """,
    "an instance that the objective makes": """
        class Trainer:
            def __init__(self): self.model = args.model
        args = parser.parse_args()
        run(lambda config: len(Trainer().model))
    """,
    "options that main sets": """
        args = None
        def name(): return args.model
        def main():
            global args
            args = parser.parse_args()
            run(lambda config: len(name()))
        main()
    """,
    "a seed": """
        import random
        random.seed(parser.parse_args().model)
        DATA = [random.random()]
        run(lambda config: len(DATA))
    """,
    "a dict that a library reads": """
        args = parser.parse_args()
        PARAMS = {"model": args.model, "depth": 3}
        run(lambda config: len(repr(PARAMS)))
    """,
    "click": """
        import click
        @click.command()
        @click.option("--model", default="a")
        @click.option("--workers", default=1)
        @click.option("--tag", default=str(uuid.uuid4()))
        def main(model, workers, tag):
            name = model.upper()
            run(lambda config: len([name, tag]), concurrency=workers)
        main(standalone_mode=False)
    """,
}


@pytest.mark.parametrize("name", READERS_OF_OPTIONS)
def test_an_option_counts_only_if_the_objective_reads_it(twice, name):
    program = "PARSER\n" + textwrap.dedent(READERS_OF_OPTIONS[name])
    assert twice(program, "--workers 2") is None
    os.remove("run")
    assert twice(program, "--model b")


@pytest.mark.parametrize(
    "merge",
    [
        "CFG.update(vars(args))",
        "CFG.update(model=args.model, workers=args.workers)",
        "CFG |= vars(args)",
        "CFG = {**CFG, **vars(args)}",
        "CFG = dict(CFG, **vars(args))",
        "CFG = {**CFG, 'model': args.model, 'workers': args.workers}",
        "CFG['model'], CFG['workers'] = args.model, args.workers",
        "for key, value in vars(args).items(): CFG[key] = value",
        "def merged(args): return CFG | {'model': args.model, 'workers': args.workers}\nCFG = merged(args)",
    ],
)
@pytest.mark.parametrize("read", ["train(CFG)", "len([CFG['model'], CFG['start']])"])
def test_an_option_that_is_merged_into_settings_counts_only_if_it_is_read(twice, merge, read):
    program = f"""PARSER
args = parser.parse_args()
CFG = {{"model": "a", "workers": 1, "start": time.time()}}
{merge}
def train(settings): return len([settings["model"], settings["start"]])
run(lambda config: {read}, concurrency=CFG["workers"])
"""
    assert twice(program, "--workers 2") is None
    os.remove("run")
    assert twice(program, "--model b")


def test_a_flag_counts(twice):
    assert "args.fast" in twice("PARSER\nargs = parser.parse_args()\nrun(lambda c: int(args.fast))", "--fast")


@pytest.mark.parametrize("options", ["accept_changes=True", "version=1"])
def test_an_edit_may_be_accepted(twice, options):
    assert twice(f"K = «1|2»\nrun(lambda config: K, {options})") is None


def test_a_value_that_changes_between_two_runs_of_one_sweep_is_an_edit():
    model = "a"
    sweep = halve.Sweep(
        lambda c: len(model), {"x": [1]}, halve.Plan.flat(1), direction="maximize", checkpoint="run"
    )
    sweep.run_sync()
    model = "b"
    with pytest.raises(halve.CheckpointError, match="model in test_edits"):
        sweep.run_sync()


def test_a_file_that_was_edited_after_it_was_loaded_is_not_taken_for_what_runs(twice):
    program = """
        import helpers
        with open("helpers.py", "w") as file: file.write("def objective(config): return 2")
        run(helpers.objective)
        # helpers.py
        def objective(config): return «1|2»
    """
    assert "objective in helpers.py" in twice(program)


def test_only_digests_are_stored_and_no_code_is_run(twice):
    program = """
        class Careful:
            @property
            def size(self): raise SystemExit
            def __getattr__(self, name): raise SystemExit
        CAREFUL, PHRASE, TABLE = Careful(), "open sesame", {"rosebud": 1}
        TABLE["self"] = TABLE
        def objective(config):
            if not config:
                import helpers
                return helpers.f(CAREFUL.size, CAREFUL.other)
            return len(PHRASE) + len(TABLE)
        run(objective)
        # helpers.py
        raise SystemExit
    """
    assert twice(program) is None
    header = Path("run").read_text().partition("\n")[0]
    assert {"PHRASE", "TABLE", "Careful"} <= set(json.loads(header)["source"]["parts"])
    assert "sesame" not in header and "rosebud" not in header


def python(*arguments, **environment):
    """The refusal, or None."""
    done = subprocess.run(
        [sys.executable, *arguments], capture_output=True, text=True, env=os.environ | environment
    )
    assert done.returncode == 0 or "changed" in done.stderr, done.stderr
    return done.stderr if done.returncode else None


def test_a_script_resumes_from_another_place_and_under_halve_run():
    write("MODEL = '«a|b»'\nSTART = time.time()\nrun(lambda config: len([MODEL, START]))", 0)
    assert python("tune.py") is None
    Path("moved").mkdir()
    shutil.move("tune.py", "moved/renamed.py")
    assert python("-m", "halve", "run", "moved/renamed.py") is None


def test_an_unedited_program_resumes_whatever_it_takes_from_its_environment():
    program = """
        import types
        settings = types.SimpleNamespace(job="0")
        setattr(settings, "job", os.environ["JOB"])
        run(lambda config: len(settings.job))
    """
    write(program, 0)
    assert python("tune.py", JOB="1") is python("tune.py", JOB="2") is None


def test_two_objectives_that_share_a_checkpoint_are_refused_every_time():
    write("for model in 'ab':\n    run(lambda config: len(model))", 0)
    assert "model" in python("tune.py")
    assert "model" in python("tune.py")


def test_code_on_the_command_line():
    code = PRELUDE + "START = time.time()\nK = %d\nrun(lambda config: K + len([START]))"
    assert python("-c", code % 1) is python("-c", code % 1 + " # a comment") is None
    assert "K in" in python("-c", code % 2)


def notebook(cells):
    """The errors, by the number of their cell."""
    code = f"""if True:
        import json
        from IPython.core.interactiveshell import InteractiveShell
        shell = InteractiveShell.instance()
        errors = [shell.run_cell(cell, store_history=True).error_in_exec for cell in {cells!r}]
        open("errors", "w").write(json.dumps([error and str(error) for error in errors]))
    """
    Path("kernel.py").write_text(code)
    assert python("kernel.py", IPYTHONDIR="ipython") is None
    return {number: error for number, error in enumerate(json.loads(Path("errors").read_text())) if error}


def test_a_notebook():
    cells = [
        PRELUDE,
        "MODEL = 'a'\nWORDS = {'a'}\nSTART = time.time()",
        "def objective(config):\n    return len([MODEL, WORDS, START])",
        "run(objective)",
        "START = time.time()",
        "# again\ndef objective(config): return len([MODEL, WORDS, START])",
        "run(objective)",
        "MODEL = 'b'",
        "run(objective)",
        "MODEL = 'a'\nWORDS = {'b'}",
        "run(objective)",
        "WORDS = {'a'}",
        "run(objective)",
    ]
    for _ in range(2):
        first, second = notebook(cells).values()
        assert "MODEL in the notebook" in first
        assert "WORDS in the notebook" in second and "MODEL" not in second


def test_a_notebook_with_magics():
    def cells(size=1, step=1, seed=1, score=1):
        return [
            "!echo installed\n%load_ext autoreload\nimport random",
            f"%time random.seed({seed})\n%time WORDS = set(range({size}))",
            f"%%time\n!echo loading\nDATA = [random.random()]\nif DATA:\n    %time DATA[0] += {step}",
            f"%%capture\ndef objective(config):\n    return len([WORDS, DATA]) + {score}",
            "%time result = run(objective)",
        ]

    assert not notebook([PRELUDE, *cells(), *cells()])
    edited = [cell for name in ("size", "step", "seed", "score") for cell in cells(**{name: 2})]
    errors = notebook([PRELUDE, *cells(), *edited, *cells()])
    assert list(errors) == [10, 15, 20, 25]
    for name, error in zip(("WORDS", "DATA", "seed", "objective"), errors.values(), strict=True):
        assert f"{name} in the notebook" in error


def test_a_notebook_resumes_after_a_restart_if_a_helper_was_edited_before_its_sweep():
    model = ["class Model:\n    def size(self): return helper()", "MODEL = Model()"]
    old, new, sweep = "def helper(): return 1", "def helper(): return 2", "run(lambda config: MODEL.size())"
    assert not notebook([PRELUDE, old, *model, new, sweep])
    assert not notebook([PRELUDE, new, *model, sweep])


def test_a_timed_cell_that_fails_after_its_sweep_still_made_its_data():
    cell = "%%time\nWORDS = set('a')\ndef objective(config): return len(WORDS)\nrun(objective)\nmisspelt"
    assert list(notebook([PRELUDE, cell, "run(objective)"])) == [1]


def test_a_notebook_resumes_whatever_its_other_cells_did():
    start = [PRELUDE, "import random\nrandom.seed(0)\nrows = [random.random()]", "DATA = list(rows)"]
    end = ["for i in range(2): DATA.append(i)", "def objective(config): return len(DATA)", "run(objective)"]
    later = ["rows = [time.time()]\nfor i in range(9): pass\nrandom.seed(1)", "run(objective)"]
    assert list(notebook([*start, "DATA.append(misspelt)", *end, *later])) == [3]
    assert not notebook([*start, *end])


def test_the_digest_of_source_is_the_same_in_every_version_of_python(twice):
    program = """
        async def objective(config, *, k=1):
            class Local: ...
            with open(os.devnull) as file:
                return len(f"{k!r:>{k}}" "a" f"b{k = }{file.name:.2}" u"c") \\
                    + len({**config, "a": [*"ab"][1:]})
        run(objective)
    """
    twice(program)
    header = json.loads(Path("run").read_text().partition("\n")[0])
    assert header["source"]["parts"]["objective"]["code"] == "17d3d62c9a54ebb2"
