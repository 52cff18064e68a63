"""XOR with no arrays: lists of weights, and a bias that is one number."""

import math
import random

rows = [[random.uniform(-1, 1) for _ in range(2)] for _ in range(3)]  # of the hidden layer
W1, b1 = rows, [0.0, 0.0, 0.0]
W2, b2 = [random.uniform(-1, 1) for _ in range(3)], 0.0


def squash(z):
    return 1 / (1 + math.exp(-z))


for _ in range(20_000):
    for x, y in [((1, 0), 1), ((0, 1), 1), ((1, 1), 0), ((0, 0), 0)]:
        hidden = [squash(row[0] * x[0] + row[1] * x[1] + b) for row, b in zip(W1, b1, strict=True)]
        out = squash(sum(w * h for w, h in zip(W2, hidden, strict=True)) + b2)
        top = (out - y) * out * (1 - out)
        for j, (row, h) in enumerate(zip(W1, hidden, strict=True)):
            below = top * W2[j] * h * (1 - h)
            for i in range(2):
                row[i] -= 0.5 * below * x[i]
            b1[j] -= 0.5 * below
            W2[j] -= 0.5 * top * h
        b2 -= 0.5 * top
