"""A vector for each line of a folder of documents, from the sentence-transformers model all-MiniLM-L6-v2.

It needs `pip install onnxruntime "tokenizers>=1" huggingface_hub`. The first run downloads 90 MB.
"""

import os
import sys

from mapreduce import BatchMapper, MapReduce, mapreduce
from mapreduce.formats import JsonLines

MODEL = "Xenova/all-MiniLM-L6-v2"  # the model's ONNX copy
MAX_TOKENS = 256  # The model ignores the rest of a longer line.


class Embed(BatchMapper):
    batch_size = 64

    def setup_process(self):
        import onnxruntime
        import tokenizers

        threads = int(os.environ.get("OMP_NUM_THREADS", 1))  # as many as the task has slots
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        self.model = onnxruntime.InferenceSession(self.context.file("model.onnx"), options)
        tokenizers.set_max_threads(threads)
        tokenizer = tokenizers.Tokenizer.from_file(self.context.file("tokenizer.json"))
        tokenizer.truncation, tokenizer.padding = tokenizers.Truncation(MAX_TOKENS), tokenizers.Padding()
        self.tokenizer = tokenizer.compile()
        self.context.count("models loaded")

    def map_batch(self, numbers, lines):
        vectors = self.embed(lines)
        for path, number, line, vector in zip(self.context.paths, numbers, lines, vectors, strict=True):
            if line.strip():
                yield f"{path}:{number}", {"text": line, "vector": vector}

    def embed(self, texts):
        """Return the mean of each text's token vectors, scaled to length 1."""
        import numpy as np

        encoded = self.tokenizer.encode_batch(texts)
        ids = np.array([each.ids for each in encoded])
        mask = np.array([each.attention_mask for each in encoded])
        inputs = {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}
        sums = (self.model.run(None, inputs)[0] * mask[:, :, None]).sum(axis=1)
        return (sums / np.linalg.norm(sums, axis=1, keepdims=True)).round(6).tolist()


def embedding(source, output):
    from huggingface_hub import hf_hub_download

    # As side files, they also reach workers that cannot reach the hub.
    files = [hf_hub_download(MODEL, name) for name in ("onnx/model.onnx", "tokenizer.json")]
    return MapReduce(source, Embed(), output_folder=output, files=files, writer=JsonLines(key="place"))


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit("usage: python embed.py INPUT OUTPUT")
    mapreduce(embedding(*sys.argv[1:]))
