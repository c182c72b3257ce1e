import itertools
import random

import pytest

from halve._model.front import dominates, gain, layers, open_boxes, spread


def cloud(seed, size, n_objectives):
    rng = random.Random(seed)
    return [tuple(float(rng.randrange(6)) for _ in range(n_objectives)) for _ in range(size)]


@pytest.mark.parametrize("n_objectives", [1, 2, 3, 4])
def test_layers_are_those_found_by_peeling(n_objectives):
    for seed in range(30):
        vectors = cloud(seed, 40, n_objectives)
        left = set(range(len(vectors)))
        for layer in layers(vectors):
            assert set(layer) == {i for i in left if not any(dominates(vectors[j], vectors[i]) for j in left)}
            left -= set(layer)
        assert not left


@pytest.mark.parametrize("n_objectives", [2, 3])
def test_a_gain_is_the_count_of_newly_dominated_cells(n_objectives):
    cells = list(itertools.product(range(6), repeat=n_objectives))

    def covered(vectors):
        return {cell for cell in cells if any(v == cell or dominates(v, cell) for v in vectors)}

    for seed in range(30):
        new, *front = cloud(seed, 5, n_objectives)
        assert gain(new, open_boxes(front, (6.0,) * n_objectives)) == len(covered([new]) - covered(front))


def test_a_spread_takes_the_ends_and_then_the_middle():
    line = [(float(i), 1e300 * (10 - i)) for i in range(11)]
    assert spread(line, 3) == [0, 10, 5]
    assert sorted(spread([(1.0, 1.0)] * 3, 5)) == [0, 1, 2]
