"""Train a small classifier on Fashion-MNIST, and write held-out photos and its scores for `biaslens scan`.

Nothing is planted: the network sees the training split as it is. The photos are of Zalando's products, at 28 pixels a
side (Xiao, Rasul and Vollgraf 2017; copyright 2017 Zalando SE, MIT licence). The first run downloads 30 MB.
"""

import csv
from pathlib import Path

import torch
from torch import nn
from torchvision.datasets import FashionMNIST

OUT = Path("runs/fashion")
CLASSES = ["t-shirt", "trousers", "pullover", "dress", "coat", "sandal", "shirt", "sneaker", "bag", "ankle boot"]
AUDITED = ["shirt", "sandal", "dress"]  # a few classes keep the scan short
PHOTOS_PER_CLASS = 300


def pixels(split: FashionMNIST) -> torch.Tensor:
    return split.data[:, None] / 255


def train(split: FashionMNIST) -> nn.Module:
    torch.manual_seed(0)
    network = nn.Sequential(
        nn.Conv2d(1, 16, 5, stride=2, padding=2),
        nn.ReLU(),
        nn.Conv2d(16, 32, 3, stride=2, padding=1),
        nn.ReLU(),
        nn.Flatten(),
        nn.Linear(32 * 7 * 7, 128),
        nn.ReLU(),
        nn.Linear(128, len(CLASSES)),
    )
    optimiser = torch.optim.Adam(network.parameters())
    images = pixels(split)
    for _epoch in range(4):
        for rows in torch.randperm(len(images)).split(64):
            optimiser.zero_grad()
            nn.functional.cross_entropy(network(images[rows]), split.targets[rows]).backward()
            optimiser.step()
    return network.eval()


def main() -> None:
    network = train(FashionMNIST(OUT, train=True, download=True))
    test = FashionMNIST(OUT, train=False, download=True)
    with torch.no_grad():
        scores = network(pixels(test)).softmax(1)
    print(f"The classifier is right on {(scores.argmax(1) == test.targets).float().mean():.0%} of the test split.")

    with (OUT / "scores.csv").open("w", newline="") as file:
        table = csv.writer(file)
        table.writerow(["file_name", *CLASSES])
        for label in AUDITED:
            (OUT / "photos" / label).mkdir(parents=True, exist_ok=True)
            for row in torch.where(test.targets == CLASSES.index(label))[0][:PHOTOS_PER_CLASS].tolist():
                name = f"{label}/{row:04}.png"
                test[row][0].save(OUT / "photos" / name)
                table.writerow([name, *scores[row].tolist()])
    print(f"Wrote {OUT / 'photos'} and {OUT / 'scores.csv'}.")


if __name__ == "__main__":
    main()
