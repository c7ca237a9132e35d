"""Synthetic pools whose truth is known, for the simulations and the tests."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit

from biaslens.core.records import Records
from biaslens.core.vectors import chunks, unit
from biaslens.embeddings.duplicates import near_duplicates

WIDTH = 96
NOISE = 1.3  # of a logit


@dataclass
class World:
    """Embeddings made of a class, some yes-or-no attributes and uneven noise, and the logits of a fair classifier."""

    rng: np.random.Generator
    classes: np.ndarray
    has: np.ndarray  # (images, attributes)
    vectors: np.ndarray
    class_logits: np.ndarray
    logits: np.ndarray
    groups: np.ndarray | None = None

    @classmethod
    def make(cls, seed, classes=3, size=150, shares=(0.2, 0.1, 0.3)):
        rng = np.random.default_rng(seed)
        label = np.repeat(np.arange(classes), size)
        has = rng.random((len(label), len(shares))) < shares
        noise = rng.normal(size=(len(label), WIDTH)) * unit(np.arange(1, WIDTH + 1) ** -0.3)
        vectors = unit(rng.normal(size=(classes, WIDTH)))[label] + noise
        vectors += 0.8 * has @ unit(rng.normal(size=(len(shares), WIDTH)))
        means = rng.normal(2, 0.4, classes)
        return cls(rng, label, has, vectors, means, means[label] + rng.normal(0, NOISE, len(label)))

    def with_near_duplicates(self, share=0.15, longest=25):
        """Some images become runs of near-identical frames with near-identical scores."""
        count = len(self.classes)
        frames = np.where(self.rng.random(count) < share, self.rng.integers(2, longest, count), 1)
        rows = np.repeat(np.arange(count), frames)
        vectors = self.vectors[rows] + self.rng.normal(0, 0.015, (len(rows), WIDTH))
        logits = self.logits[rows] + self.rng.normal(0, 0.1, len(rows))
        return replace(self, classes=self.classes[rows], has=self.has[rows], vectors=vectors, logits=logits)

    def with_groups(self, count=60):
        """Groups of very uneven size that span classes, look alike, and shift the scores in each class anew."""
        weights = self.rng.lognormal(0, 1, count)
        groups = self.rng.choice(count, len(self.classes), p=weights / weights.sum())
        vectors = self.vectors + 0.8 * unit(self.rng.normal(size=(count, WIDTH)))[groups]
        shifts = self.rng.normal(0, 1, (count, 1)) + self.rng.normal(0, 0.6, (count, self.classes.max() + 1))
        return replace(self, vectors=vectors, logits=self.logits + shifts[groups, self.classes], groups=groups)

    def records(self, shift=0.0):
        """The pool as discovery sees it, with `shift` added to the logits."""
        embeddings = unit(self.vectors)
        confidence = expit(self.logits + shift)
        labels = np.array([f"c{label:02}" for label in self.classes])
        return Records(
            names=np.array([f"{row:05}" for row in range(len(labels))]),
            labels=labels,
            confidence=confidence,
            predicted=np.where(confidence > 0.5, labels, "other"),
            embeddings=embeddings,
            duplicate_ids=near_duplicates(embeddings, None, self.rng),
            groups=self.groups,
        )


def f1(found, truth):
    return 2 * (found & truth).sum() / (found.sum() + truth.sum())


def large_pool(rows, classes, seed, width=768, share=0.04):
    """Labels, embeddings, and who has a faint attribute among twenty others; with the logits of a fair classifier."""
    rng = np.random.default_rng(seed)
    labels = rng.integers(classes, size=rows)
    has = rng.random(rows) < share
    centres, others, cue = (unit(rng.normal(size=(count, width))) for count in (classes, 20, 1))
    spectrum = unit(np.arange(1, width + 1) ** -0.3)
    vectors = np.empty((rows, width), np.float32)
    for part in chunks(rows):
        count = len(labels[part])
        noise = rng.standard_normal((count, width), np.float32) * spectrum
        vectors[part] = (
            centres[labels[part]] + noise + 0.5 * (others[rng.integers(20, size=count)] + has[part, None] * cue)
        )
    return labels, vectors, has, rng.normal(2, NOISE, rows)
