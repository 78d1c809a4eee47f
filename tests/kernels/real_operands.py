"""Rows of A and columns of B from the training step of pretrained models, and how they were taken.

The models are OpenAI's GPT-2 (MIT licence), Hugging Face's SmolLM2-135M-Instruct, and Google's BERT and ViT (all three
Apache 2.0). The text is Python's language reference, and the images are photographs that come with scikit-image.
`python -m tests.kernels.real_operands` takes them anew. It needs torch, transformers and scikit-image.
"""

from pathlib import Path

import numpy as np

_FILE = Path(__file__).with_suffix(".npz")
# By model, the layers and which of their products: the output, the input's gradient or the weight's.
_TAKEN = {
    "openai-community/gpt2": ["h.2.mlp.c_proj:y", "h.2.attn.c_attn:dw", "lm_head:dw"],
    "HuggingFaceTB/SmolLM2-135M-Instruct": ["layers.11.mlp.down_proj:y", "layers.28.mlp.up_proj:dx"],
    "google-bert/bert-base-uncased": ["predictions.decoder:dw"],
    "google/vit-base-patch16-224": ["layers.0.attention.q_proj:dx", "layers.5.mlp.fc2:dw"],
}
LINES = 12


def real(m, n):
    """Pairs A[m,k] and B[k,n], whose lines repeat."""
    with np.load(_FILE) as saved:
        return {
            name: (np.resize(a, (m, a.shape[1])), np.resize(b, (n, b.shape[1])).T) for name, (a, b) in saved.items()
        }


def _model_and_inputs(name):
    import pydoc_data.topics

    import skimage
    import torch
    import transformers

    if "vit" in name:
        photos = [getattr(skimage.data, photo)() for photo in ("astronaut", "chelsea", "coffee", "rocket")]
        pixels = torch.tensor(np.array([skimage.transform.resize(photo, (224, 224)) for photo in photos])).float()
        inputs = {"pixel_values": 2 * pixels.permute(0, 3, 1, 2) - 1, "labels": torch.randint(1000, (len(photos),))}
        return transformers.AutoModelForImageClassification.from_pretrained(name), inputs
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    text = " ".join(pydoc_data.topics.topics["types"].split()[:1500])
    tokens = tokenizer(text, return_tensors="pt").input_ids[0, :1024].view(2, 512)
    if "bert" in name:
        hidden = torch.rand(tokens.shape) < 0.15
        inputs = {
            "input_ids": tokens.masked_fill(hidden, tokenizer.mask_token_id),
            "labels": tokens.where(hidden, -100),
        }
        return transformers.AutoModelForMaskedLM.from_pretrained(name), inputs
    model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    return model, {"input_ids": tokens, "labels": tokens}


def _take(name, wanted):
    import torch

    torch.manual_seed(0)
    model, inputs = _model_and_inputs(name)
    taken = {}

    def watch(label):
        def keep(layer, x, dy):
            x, dy = x.detach().flatten(0, -2), dy.flatten(0, -2)
            w = layer.weight.detach() if isinstance(layer, torch.nn.Linear) else layer.weight.detach().T
            pair = {"y": (x, w), "dx": (dy, w.T), "dw": (dy.T, x.T)}[label.partition(":")[2]]
            taken[f"{name.partition('/')[2]} {label}"] = np.stack([y[torch.randperm(len(y))[:LINES]] for y in pair])

        def hook(layer, arguments, y):
            y.register_hook(lambda dy: keep(layer, arguments[0], dy))

        (layer,) = (layer for path, layer in model.named_modules() if path.endswith(label.partition(":")[0]))
        layer.register_forward_hook(hook)

    for label in wanted:
        watch(label)
    model.eval()(**inputs).loss.backward()
    return taken


if __name__ == "__main__":
    np.savez_compressed(_FILE, **{k: v for name, wanted in _TAKEN.items() for k, v in _take(name, wanted).items()})
