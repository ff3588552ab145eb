"""Predict ratings from a low-rank model, and score it on ratings that it has not seen."""

import numpy as np
from matplotlib import pyplot

import gpusvd

# 300 people and 120 films, with four hidden tastes. A third of the ratings are known.
rng = np.random.default_rng(0)
tastes = rng.standard_normal((300, 4)) @ rng.standard_normal((4, 120))
stars = 3.2 + rng.normal(0, 0.4, 120) + 0.45 * tastes + rng.normal(0, 0.3, tastes.shape)
ratings = np.clip(np.round(stars), 1, 5)
draw = rng.random(ratings.shape)
training, held_out = draw < 0.28, (draw >= 0.28) & (draw < 0.35)
film_means = ratings.mean(axis=0, where=training)


def predict(rank):
    """Fill the gaps with the last guess, take the best approximation, and repeat."""
    guess = np.zeros(ratings.shape)
    for _ in range(15):
        guess = gpusvd.low_rank(np.where(training, ratings - film_means, guess), rank).reconstruct()
    return np.clip(film_means + guess, 1, 5)


def rmse(prediction, where):
    return np.sqrt(np.mean((prediction - ratings) ** 2, where=where))


ranks = [1, 2, 3, 4, 6, 8, 12]
predictions = [predict(rank) for rank in ranks]
scores = [rmse(prediction, held_out) for prediction in predictions]
baseline, best_rank = rmse(film_means, held_out), ranks[np.argmin(scores)]
print(f"held-out RMSE: {baseline:.2f} by film means, {min(scores):.2f} at rank {best_rank}")

figure, ax = pyplot.subplots(figsize=(7, 4), layout="constrained")
ax.axhline(baseline, color="#999999", linestyle=":", label="Film means, held out")
ax.plot(ranks, scores, "o-", color="#D55E00", label="Held-out ratings")
ax.plot(ranks, [rmse(p, training) for p in predictions], "s-", color="#0072B2", label="Training")
ax.set(xlabel="Rank", ylabel="RMSE in stars", xticks=ranks, ylim=(0, None))
ax.legend(frameon=False)
pyplot.show()
