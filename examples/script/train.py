"""An ordinary PyTorch script, which knows nothing of tuning. It learns to tell two spirals apart."""

import argparse

import torch
from torch import nn


def spirals(n):
    labels = torch.arange(n) % 2
    radius = torch.rand(n)
    angle = 9 * radius + torch.pi * labels + 0.4 * torch.randn(n)
    return 3 * torch.stack([radius * angle.cos(), radius * angle.sin()], dim=1), labels


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lr", type=float, default=1e-3)
    parser.add_argument("--width", type=int, default=32)
    parser.add_argument("--activation", choices=["relu", "tanh"], default="relu")
    parser.add_argument("--epochs", type=int, default=27)
    args = parser.parse_args()

    torch.manual_seed(0)
    inputs, labels = spirals(2048)
    val_inputs, val_labels = spirals(512)
    activation = {"relu": nn.ReLU, "tanh": nn.Tanh}[args.activation]
    model = nn.Sequential(
        nn.Linear(2, args.width),
        activation(),
        nn.Linear(args.width, args.width),
        activation(),
        nn.Linear(args.width, 2),
    )
    optimizer = torch.optim.Adam(model.parameters(), lr=args.lr)

    for epoch in range(1, args.epochs + 1):
        for batch in torch.randperm(len(inputs)).split(32):
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(inputs[batch]), labels[batch]).backward()
            optimizer.step()
        with torch.no_grad():
            val_loss = nn.functional.cross_entropy(model(val_inputs), val_labels)
        print(f"epoch {epoch} val_loss={val_loss:.5f}")


if __name__ == "__main__":
    main()
