"""Names of cells, lots and the like, as people type them."""

import re
import unicodedata

import numpy as np
import pyarrow as pa

from fadecast.schemas.arrays import Array

INVISIBLE = re.compile(r"\x1b\[[\d;]*m|[\x00\ufeff\u200b]")
ODD_SPACES = re.compile(r"[\x00-\x1f\x7f\xa0]")


def clean_label(text: str) -> str:
    """Return the text in one Unicode form, without terminal colours, control characters or outer spaces."""
    visible = INVISIBLE.sub("", unicodedata.normalize("NFC", text))
    return ODD_SPACES.sub(" ", visible).strip()


def encode_labels(values: pa.Array) -> tuple[list[str], Array]:
    """Return a column's distinct texts, sorted, and each row's index among them, which is -1 if the row is empty."""
    encoded = values.cast(pa.string()).fill_null("").dictionary_encode()
    texts = [clean_label(text) for text in encoded.dictionary.to_pylist()]
    if all(re.fullmatch(r"(\d+\.0)?", text) for text in texts):  # Whole numbers that have passed through floats.
        texts = [text.removesuffix(".0") for text in texts]
    labels = sorted(set(texts) - {""})
    index_of = {label: index for index, label in enumerate(labels)}
    codes = np.array([index_of.get(text, -1) for text in texts], np.int32)
    return labels, codes[encoded.indices.to_numpy()]


def decode_labels(labels: list[str], codes: Array) -> Array:
    """Return each row's text from what `encode_labels` gave. An empty row gets the empty string."""
    return np.asarray(np.array([*labels, ""], object)[codes])
