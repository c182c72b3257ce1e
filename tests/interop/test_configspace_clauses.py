"""Spaces that are no trees, against ConfigSpace's own validation and draws."""

import itertools
import random
import subprocess
import sys

import ConfigSpace as CS
import pytest
from ConfigSpace.exceptions import ActiveHyperparameterNotSetError, ForbiddenValueError
from scipy import stats
from support.ask_tell import column, configs, constant, run

import halve
from halve.interop import from_configspace
from halve.report import importance
from halve.samplers import Grid, LatinHypercube, Random, Tree


def generated(seed, floats):
    """Six parameters with random conditions and forbidden clauses."""
    rng = random.Random(seed)
    kinds = [
        lambda name: CS.Categorical(name, ["x", "y", "z"]),
        lambda name: CS.OrdinalHyperparameter(name, ["low", "mid", "high"]),
        lambda name: CS.Integer(name, (1, 3), log=rng.random() < 0.5),
        lambda name: CS.Float(name, (1, 3), distribution=rng.choice([None, CS.Normal(2, 1), CS.Beta(2, 3)])),
    ]
    parameters = [rng.choice(kinds[: 3 + floats])(name) for name in rng.sample("abcdef", 6)]

    def value(parameter):
        return rng.choice(values(parameter))

    def condition(child, parents, depth):
        if depth and rng.random() < 0.5:
            join = rng.choice([CS.AndConjunction, CS.OrConjunction])
            return join(*(condition(child, parents, depth - 1) for _ in range(2)))
        parent = rng.choice(parents)
        tests = [CS.EqualsCondition, CS.NotEqualsCondition, CS.InCondition]
        test = rng.choice(tests + [CS.LessThanCondition, CS.GreaterThanCondition] * 2 * parent.ORDERABLE)
        return test(child, parent, values(parent)[1:] if test is CS.InCondition else value(parent))

    def forbidden():
        one, other = rng.sample(parameters, 2)
        if hasattr(one, "lower") and hasattr(other, "lower"):
            return rng.choice([CS.ForbiddenLessThanRelation, CS.ForbiddenGreaterThanRelation])(one, other)
        test = CS.ForbiddenGreaterThanClause if one.ORDERABLE else CS.ForbiddenEqualsClause
        return CS.ForbiddenAndConjunction(test(one, value(one)), CS.ForbiddenInClause(other, [value(other)]))

    cs = CS.ConfigurationSpace()
    cs.add(parameters)
    try:
        cs.add([condition(parameters[i], parameters[:i], 2) for i in rng.sample(range(2, 6), 3)])
    except ActiveHyperparameterNotSetError:  # it can't make a default config that it accepts
        return generated(seed + 1000, floats)
    clauses = [forbidden() for _ in range(3)]
    default = dict(cs.get_default_configuration())  # which ConfigSpace insists is allowed
    cs.add([clause for clause in clauses if not clause.is_forbidden_value(default)])
    return cs


def values(parameter):
    return list(getattr(parameter, "choices", None) or getattr(parameter, "sequence", (1, 2, 3)))


def accepted(cs):
    """Every config that passes ConfigSpace's validation."""
    found = set()
    for combination in itertools.product(*map(values, cs.values())):
        config = dict(zip(cs, combination, strict=True))
        for name in cs:  # parents come first
            vector = [cs[n].to_vector(config[n]) if n in config else float("nan") for n in cs]
            if not all(condition.satisfied_by_vector(vector) for condition in cs.parent_conditions_of[name]):
                del config[name]
        if (key := frozenset(config.items())) not in found:
            try:
                CS.Configuration(cs, values=config)
            except ForbiddenValueError:
                continue
            found.add(key)
    return found


@pytest.mark.parametrize("seed", range(6))
def test_a_finite_space_has_exactly_the_configs_that_configspace_accepts(seed):
    cs = generated(seed, floats=False)
    ours = configs(run(cs, constant, halve.Plan.flat(), [Grid(), Random(), Tree()][seed % 3]))
    theirs = accepted(cs)
    assert len(ours) == len(theirs)
    assert {frozenset(config.items()) for config in ours} == theirs


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("sampler", [None, Tree(), LatinHypercube(), Grid(3)], ids=repr)
def test_every_sampler_proposes_what_configspace_accepts(seed, sampler):
    cs = generated(seed, floats=True)
    result = run(cs, lambda config, _: sum(map(len, map(str, config.values()))), 20, sampler)
    for config in configs(result):
        CS.Configuration(cs, values=config)
    for config in configs(run(halve.prune(cs, result), constant, 10, Random(), warm_start=result)):
        CS.Configuration(cs, values=config)


@pytest.mark.parametrize(
    "parameter",
    [
        CS.Float("x", (0, 1), distribution=CS.Normal(0.8, 0.3)),
        CS.Float("x", (1e-4, 1), distribution=CS.Normal(0.01, 0.2), log=True),
        CS.Float("x", (2, 9), distribution=CS.Beta(2, 5)),
        CS.Float("x", (2, 900), distribution=CS.Beta(5, 2), log=True),
        CS.Integer("x", (1, 5), distribution=CS.Normal(2, 1)),
        CS.Integer("x", (8, 512), distribution=CS.Normal(64, 2), log=True),
        CS.Integer("x", (0, 4), distribution=CS.Beta(3, 2)),
        CS.Integer("x", (8, 512), distribution=CS.Beta(3, 2), log=True),
    ],
    ids=str,
)
def test_normal_and_beta_parameters_are_drawn_as_configspace_draws_them(parameter):
    ours = column(run({"x": parameter, "free": halve.Float(0, 1)}, constant, 2000, Random()), "x")
    theirs = parameter.sample_value(20_000, seed=CS.ConfigurationSpace(seed=0).random).tolist()
    assert stats.ks_2samp(ours, theirs).statistic < 0.035
    assert {type(value) for value in ours} == {type(theirs[0])}
    assert parameter.lower <= min(ours) and max(ours) <= parameter.upper


def network(deepest=4):
    cs = CS.ConfigurationSpace({"layers": (1, 4), "norm": [False, True], "epochs": (1, 9)})
    for layer in range(1, 5):
        cs.add(CS.Float(f"dropout_{layer}", (0, 1), distribution=CS.Beta(2, 2)))
        if layer > 1:
            cs.add(CS.GreaterThanCondition(cs[f"dropout_{layer}"], cs["layers"], layer - 1))
    deep = CS.ForbiddenEqualsClause(cs["layers"], deepest)
    cs.add(CS.ForbiddenAndConjunction(deep, CS.ForbiddenEqualsClause(cs["norm"], True)))
    return cs


def loss(config):
    dropouts = [value for name, value in config.items() if name.startswith("dropout")]
    assert len(dropouts) == config["layers"]
    return sum((value - 0.3) ** 2 for value in dropouts) - config["layers"] - config["norm"] / 2


def test_the_default_sampler_learns_under_conditions_on_a_number():
    result = run(from_configspace(network(), drop="epochs"), lambda config, _: loss(config), 40, None)
    assert result.best.score < -3.98
    assert next(iter(importance(result))) == "layers"


def test_its_checkpoint_resumes_and_loads_without_configspace(tmp_path):
    def sweep(cs, n):
        path = tmp_path / "sweep.jsonl"
        plan = halve.Plan.flat(n)
        return halve.Sweep(loss, cs, plan, direction="minimize", sampler=Random(), checkpoint=path).run_sync()

    sweep(network(), 6)
    result = sweep(network(), 12)
    with pytest.raises(halve.CheckpointError, match="its forbidden clauses changed"):
        sweep(network(deepest=3), 12)
    code = (
        "import sys; sys.modules['ConfigSpace'] = None; import halve;"
        "print([e.config for e in halve.load('sweep.jsonl').evaluations])"
    )
    loaded = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True)
    assert loaded.stdout.strip() == str(configs(result)), loaded.stderr


@pytest.mark.parametrize("way", ["group", "branch", "pin the first", "pin the last"])
def test_a_forbidden_clause_holds_wherever_the_space_is_put(way):
    source = CS.ConfigurationSpace({"a": ["y", "x"], "b": ["y", "x"], "c": (0.0, 1.0)})
    clauses = (CS.ForbiddenEqualsClause(source[name], "x") for name in "ab")
    source.add(CS.ForbiddenAndConjunction(*clauses))
    space = {
        "group": {"model": source},
        "branch": {"kind": halve.Branch({"one": source})},
        "pin the first": halve.interop.from_configspace(source) | {"a": "x"},
        "pin the last": halve.interop.from_configspace(source) | {"b": "x"},
    }[way]
    options = {"direction": "maximize", "sampler": halve.samplers.Random()}
    result = halve.Sweep(lambda config: 0, space, halve.Plan.flat(40), **options).run_sync()
    pairs = {
        (config["a"], config["b"]) for config in (e.config.get("model", e.config) for e in result.evaluations)
    }
    assert pairs and ("x", "x") not in pairs
