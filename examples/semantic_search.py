"""Latent semantic search finds the documents on a subject that lack the query's own word."""

import numpy as np
from matplotlib import pyplot
from sklearn.feature_extraction.text import TfidfVectorizer

import gpusvd

SUBJECTS = {
    "cars": "car automobile engine wheel driver fuel road brake garage motor tyre gear",
    "cooking": "recipe oven flour butter bake sauce salt kitchen dough pan roast spice",
    "space": "planet orbit star rocket moon telescope comet galaxy launch solar probe crater",
    "music": "guitar melody chord band song rhythm piano concert drum tune singer album",
}
COMMON = "new good old first small large day year people time way part"

# Each generated document has four words on its subject, one stray word and three common ones.
rng = np.random.default_rng(0)
subjects, everything = rng.choice(list(SUBJECTS), 400), " ".join(SUBJECTS.values())


def words(text, count):
    return " ".join(rng.choice(text.split(), count))


documents = [f"{words(SUBJECTS[s], 4)} {words(everything, 1)} {words(COMMON, 3)}" for s in subjects]
vectorizer = TfidfVectorizer()
weights = vectorizer.fit_transform(documents)  # sparse, and it stays so
query = vectorizer.transform(["automobile"])

U, S, Vh = gpusvd.low_rank(weights, len(SUBJECTS))
places, target = U * S, (query @ Vh.T)[0]
latent = places @ target / np.linalg.norm(places, axis=1) / np.linalg.norm(target)
literal = (weights @ query.T).toarray()[:, 0]

wanted = subjects == "cars"
found = {"the word itself": literal > 0, "latent search": latent > 0.8}
for name, hits in found.items():
    right, wrong = np.sum(hits & wanted), np.sum(hits & ~wanted)
    print(f"{name}: {right} of {wanted.sum()} documents on cars, and {wrong} others")

figure, ax = pyplot.subplots(figsize=(7, 4), layout="constrained")
ax.scatter(latent[~wanted], literal[~wanted], s=14, color="#999999", label="Other subjects")
ax.scatter(latent[wanted], literal[wanted], s=18, color="#D55E00", marker="^", label="Cars")
ax.set(xlabel="Similarity to “automobile” at rank 4", ylabel="Similarity by shared words")
ax.legend(frameon=False, ncols=2, loc="lower center", bbox_to_anchor=(0.5, 1))
pyplot.show()
