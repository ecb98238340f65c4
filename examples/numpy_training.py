"""Trains a small classifier with NumPy alone, and leaks memory in a way that is easy to miss.

The log is meant to keep a few predictions from each step. But a slice is a view, and a view keeps its whole
array alive. Run with --fixed to copy the slice instead.
"""

import argparse
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]
Labels = NDArray[np.int64]

SAMPLES, FEATURES, HIDDEN, CLASSES, BATCH = 16384, 32, 48, 500, 512


@dataclass
class Model:
    inner: Floats
    outer: Floats


def make_dataset(rng: np.random.Generator) -> tuple[Floats, Labels]:
    centres = rng.standard_normal((CLASSES, FEATURES), dtype=np.float32)
    labels = rng.integers(CLASSES, size=SAMPLES)
    return centres[labels] + rng.standard_normal((SAMPLES, FEATURES), dtype=np.float32), labels


def softmax(logits: Floats) -> Floats:
    weights = np.exp(logits - logits.max(axis=1, keepdims=True))
    probabilities: Floats = weights / weights.sum(axis=1, keepdims=True)
    return probabilities


def train_step(model: Model, inputs: Floats, labels: Labels, rate: float) -> tuple[float, Floats]:
    hidden = np.maximum(inputs @ model.inner, 0)
    probabilities = softmax(hidden @ model.outer)
    rows = np.arange(len(labels))

    error = probabilities / len(labels)
    error[rows, labels] -= 1 / len(labels)
    model.inner -= rate * inputs.T @ ((error @ model.outer.T) * (hidden > 0))
    model.outer -= rate * hidden.T @ error
    return float(-np.log(probabilities[rows, labels]).mean()), probabilities


def train(steps: int, fixed: bool) -> None:
    rng = np.random.default_rng(0)
    inputs, labels = make_dataset(rng)
    model = Model(
        rng.standard_normal((FEATURES, HIDDEN), dtype=np.float32) / FEATURES**0.5,
        rng.standard_normal((HIDDEN, CLASSES), dtype=np.float32) / HIDDEN**0.5,
    )
    log = []
    for step in range(1, steps + 1):
        batch = rng.integers(SAMPLES, size=BATCH)
        loss, probabilities = train_step(model, inputs[batch], labels[batch], rate=1.0)
        examples = probabilities[0, :10]  # 40 bytes that hold on to 1 MB
        log.append(examples.copy() if fixed else examples)
        if step % 50 == 0:
            print(f"step {step}: loss {loss:.2f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=150)
    parser.add_argument("--fixed", action="store_true", help="copy what the log keeps")
    options = parser.parse_args()
    train(options.steps, options.fixed)
