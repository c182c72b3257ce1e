"""Tune a PyTorch model in worker processes. A promoted trial continues from its saved state.

    python examples/pytorch_training.py                # on the CPU
    python examples/pytorch_training.py --gpus 0 1     # a worker on each GPU

Interrupt it and run it again: it resumes, and trains no finished round twice.
"""

import argparse
import functools

import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

import halve
from halve.executors import Processes

SPACE = {
    "lr": halve.Float(1e-4, 1e-1, log=True),
    "weight_decay": halve.Float(1e-6, 1e-1, log=True),
    "width": halve.Int(8, 128, log=True),
}


@functools.cache  # once in each worker
def spirals():
    """Three noisy spirals, split into training and validation points."""
    generator = torch.Generator().manual_seed(0)
    labels, radius = torch.arange(1500) % 3, torch.rand(1500, generator=generator)
    angle = 6 * radius + labels * 2 * torch.pi / 3 + 0.2 * torch.randn(1500, generator=generator)
    points = 3 * radius[:, None] * torch.stack([angle.cos(), angle.sin()], dim=1)
    return TensorDataset(points[:1000], labels[:1000]), (points[1000:], labels[1000:])


def make_model(config):
    width = config["width"]
    return nn.Sequential(
        nn.Linear(2, width), nn.ReLU(), nn.Linear(width, width), nn.ReLU(), nn.Linear(width, 3)
    )


def train(config, budget, trial):
    device = "cuda" if torch.cuda.is_available() else "cpu"
    training, (points, labels) = spirals()
    torch.manual_seed(trial.seed)
    model = make_model(config).to(device)
    optimizer = torch.optim.AdamW(model.parameters(), lr=config["lr"], weight_decay=config["weight_decay"])
    if trial.load_dir:
        state = torch.load(trial.load_dir / "state.pt", map_location=device)
        model.load_state_dict(state["model"])
        optimizer.load_state_dict(state["optimizer"])

    for epoch in range(trial.previous_budget, budget):
        torch.manual_seed(trial.seed + epoch)  # so that an epoch is the same whichever round it falls in
        for batch, targets in DataLoader(training, batch_size=50, shuffle=True):
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(batch.to(device)), targets.to(device)).backward()
            optimizer.step()

    torch.save(
        {"model": model.state_dict(), "optimizer": optimizer.state_dict()}, trial.save_dir / "state.pt"
    )
    with torch.no_grad():
        logits = model(points.to(device)).cpu()
    return {
        "score": nn.functional.cross_entropy(logits, labels),
        "accuracy": (logits.argmax(dim=1) == labels).float().mean().item(),
        "epochs": budget - trial.previous_budget,
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--gpus", type=int, nargs="+")
    parser.add_argument("--epochs", type=int, default=27, help="the most for one trial")
    arguments = parser.parse_args()

    plan = halve.Plan.hyperband(arguments.epochs)
    result = halve.Sweep(
        train,
        SPACE,
        plan,
        direction="minimize",
        executor=Processes(gpus=arguments.gpus),
        concurrency=len(arguments.gpus) if arguments.gpus else 2,
        checkpoint=f"spirals-{arguments.epochs}.jsonl",
    ).run_sync()
    print(result)
    epochs = sum(evaluation.metrics.get("epochs", 0) for evaluation in result.evaluations)
    print(f"{epochs} epochs trained; restarting in each round would have taken {plan.total_budget()}")

    winner = make_model(result.best.config)
    winner.load_state_dict(torch.load(result.best_dir / "state.pt", map_location="cpu")["model"])
    print(f"the winner, with {result.best.metrics['accuracy']:.1%} accuracy, is in {result.best_dir}")


if __name__ == "__main__":
    main()
