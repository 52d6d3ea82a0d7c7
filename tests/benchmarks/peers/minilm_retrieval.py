"""Prints the recall at 5 of crawlmon's chunks and of LangChain's, for tests/benchmarks/chunks.py.

Usage: python minilm_retrieval.py INPUT CACHE. Requires langchain-text-splitters, onnxruntime, tokenizers and
huggingface-hub. INPUT is a JSON object with `pages`, `chunks` and `questions`. CACHE stores the embeddings.
"""

import hashlib
import json
import re
import sqlite3
import sys
from pathlib import Path

import numpy
import onnxruntime
from huggingface_hub import hf_hub_download
from langchain_text_splitters import RecursiveCharacterTextSplitter
from tokenizers import Tokenizer, Truncation

MODEL_NAME = "Xenova/all-MiniLM-L6-v2"
MAX_TOKEN_COUNT = 256  # The model's `max_seq_length` in sentence-transformers.


class Embedder:
    def __init__(self, cache_path):
        self._cache = sqlite3.connect(cache_path, isolation_level=None)
        self._cache.executescript(
            "PRAGMA synchronous = OFF; CREATE TABLE IF NOT EXISTS vectors (key BLOB PRIMARY KEY, vector BLOB)"
        )
        tokenizer = Tokenizer.from_file(hf_hub_download(MODEL_NAME, "tokenizer.json"))
        tokenizer.padding, tokenizer.truncation = None, Truncation(max_length=MAX_TOKEN_COUNT)
        self._tokenizer = tokenizer.compile()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        model_path = hf_hub_download(MODEL_NAME, "onnx/model_quantized.onnx")
        self._session = onnxruntime.InferenceSession(model_path, options)

    def embed_text(self, text):
        token_ids = numpy.array([self._tokenizer.encode(text).ids])
        key = hashlib.sha256(token_ids).digest()
        if row := self._cache.execute("SELECT vector FROM vectors WHERE key = ?", (key,)).fetchone():
            return numpy.frombuffer(row[0], numpy.float32)
        inputs = {
            "input_ids": token_ids,
            "attention_mask": numpy.ones_like(token_ids),
            "token_type_ids": numpy.zeros_like(token_ids),
        }
        vector = self._session.run(None, inputs)[0][0].mean(axis=0)
        vector /= numpy.linalg.norm(vector)
        self._cache.execute("REPLACE INTO vectors VALUES (?, ?)", (key, vector.tobytes()))
        return vector


def normalize_words(markdown):
    text = re.sub(r"\]\([^)\s]*\)", " ", markdown)
    return f" {' '.join(re.findall(r'[a-z0-9]+', text.lower()))} "


def list_hits(embedder, texts, questions):
    """Return, for each question, whether one of the 5 nearest `texts` has the words of its answer."""
    vectors = numpy.array([embedder.embed_text(text) for text in texts])
    hits = []
    for question, answer in questions:
        nearest_indexes = numpy.argsort(-(vectors @ embedder.embed_text(question)), kind="stable")[:5]
        hits.append(
            any(normalize_words(answer) in normalize_words(texts[index]) for index in nearest_indexes)
        )
    return hits


def run_peer(input_path, cache_path):
    data = json.loads(Path(input_path).read_bytes())
    questions = data["questions"]
    manual_words = normalize_words("\n".join(data["pages"]))
    if missing_answers := [answer for _, answer in questions if normalize_words(answer) not in manual_words]:
        sys.exit(f"The manual lacks these answers: {missing_answers}")
    splitter = RecursiveCharacterTextSplitter(chunk_size=2000, chunk_overlap=0)
    peer_texts = [text for page in data["pages"] for text in splitter.split_text(page)]
    embedder = Embedder(cache_path)
    peer_hits, hits = (list_hits(embedder, texts, questions) for texts in (peer_texts, data["chunks"]))
    for name, texts, own_hits, other_hits in (
        ("LangChain", peer_texts, peer_hits, hits),
        ("crawlmon", data["chunks"], hits, peer_hits),
    ):
        exclusive_count = sum(own and not other for own, other in zip(own_hits, other_hits, strict=True))
        print(
            f"{name}: {len(texts)} chunks; recall at 5: {sum(own_hits)} of {len(questions)} = "
            f"{sum(own_hits) / len(questions):.3f}; {exclusive_count} that the other missed"
        )


if __name__ == "__main__":
    run_peer(*sys.argv[1:])
