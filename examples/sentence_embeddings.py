"""Pools the token vectors of a sentence encoder, and compares that with the model's own masked mean.

It needs the sentence-transformers package, which downloads the model (90 MB) on the first run.

    python examples/sentence_embeddings.py
"""

import argparse

import numpy as np
import torch
from sentence_transformers import SentenceTransformer

import blockops as bo

SENTENCES = [
    "A cat sleeps on the sofa.",
    "Rain.",
    "The kitten has dozed off on the couch, and nobody dares to sit down next to it.",
    "Interest rates rose again this quarter.",
]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument(
        "--model", default="sentence-transformers/all-MiniLM-L6-v2", help="a name or a folder"
    )
    model = SentenceTransformer(parser.parse_args().model, device="cpu").eval()
    with torch.no_grad():
        encoded = model[0](dict(model.tokenizer(SENTENCES, padding=True, return_tensors="pt")))
    tokens, mask = encoded["token_embeddings"].numpy(), encoded["attention_mask"].numpy()
    lengths = mask.sum(axis=1)
    print(f"{len(tokens)} sentences of {lengths.tolist()} tokens, each of {tokens.shape[2]} features")

    own = model.encode(SENTENCES, normalize_embeddings=True)
    forms = {
        "mask": bo.sequence_pool(tokens, mask=mask),
        "lengths": bo.sequence_pool(tokens, lengths=lengths),
        "offsets": bo.sequence_pool(tokens[mask == 1], offsets=[0, *lengths.cumsum()]),
    }
    for form, means in forms.items():
        embeddings = means / np.linalg.norm(means, axis=1, keepdims=True)
        print(f"By {form}, the largest difference from the model's own: {np.abs(embeddings - own).max():.1e}")
    nearest = 1 + int(np.argmax(embeddings[1:] @ embeddings[0]))
    print(f"Nearest to {SENTENCES[0]!r}: {SENTENCES[nearest]!r}")


if __name__ == "__main__":
    main()
