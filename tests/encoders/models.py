"""The real encoder that the tests use, from the Hugging Face hub."""

import json

from huggingface_hub import hf_hub_download

MINI_LM = "Xenova/all-MiniLM-L6-v2"


def as_folder(folder, graph="onnx/model.onnx", documents=None):
    """Link the model's two essential files into a folder, beside some JSON `documents` by name."""
    for name in (graph, "tokenizer.json"):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).symlink_to(hf_hub_download(MINI_LM, name))
    for name, content in (documents or {}).items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(json.dumps(content))
    return str(folder)
