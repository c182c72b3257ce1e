"""A simulated pool of prompts, each right or wrong on each example.

Prompt i answers example j correctly with probability sigmoid(ability[i] - difficulty[j]), drawn once.
Difficulty is N(0, 1.5^2) and ability N(1, spread^2). The best prompt is the one that exhaustive
evaluation finds: the highest mean over all the examples.
"""

import numpy as np

SPREAD = 0.5  # accuracies of 67% on average, with a standard deviation of 8 points
CLOSE_SPREAD = 0.2  # a harder pool: 3.5 points


def draw(seed, spread=SPREAD, n_prompts=100, n_examples=1000):
    """Scores of 0 or 1, with a row for each prompt."""
    rng = np.random.default_rng([seed, 2718])
    logits = rng.normal(1, spread, (n_prompts, 1)) - rng.normal(0, 1.5, n_examples)
    return (rng.random(logits.shape) < 1 / (1 + np.exp(-logits))).astype(float)


def is_within_a_point(scores, prompt):
    totals = scores.sum(axis=1)
    return totals[prompt] >= totals.max() - scores.shape[1] / 100
