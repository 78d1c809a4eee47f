"""Writes activations.npy and weight.npy, the operands of a linear layer of the pretrained GPT-2 on English text.

That layer is too small to fill a GPU, so some of its tokens and outputs are repeated to 4096 of each.
It needs torch and transformers, and downloads the model.

python examples/layer_matrices.py && gemmscope modes --a activations.npy --b weight.npy --tolerance 1e-3
"""

import pydoc_data.topics

import numpy as np
import torch
import transformers

MODEL = "openai-community/gpt2"
model = transformers.AutoModel.from_pretrained(MODEL, use_kernels=False).eval()
text = " ".join(pydoc_data.topics.topics["types"].split()[:400])
tokens = transformers.AutoTokenizer.from_pretrained(MODEL)(text, return_tensors="pt").input_ids[:, :128]

layer, inputs = model.h[6].mlp.c_proj, []
layer.register_forward_pre_hook(lambda _, arguments: inputs.append(arguments[0][0]))
with torch.no_grad():
    model(tokens)

np.save("activations.npy", inputs[0].repeat(32, 1))
# GPT-2 stores its weights as K×N. Of a torch.nn.Linear, save weight.T.
np.save("weight.npy", layer.weight.detach()[:, ::3].repeat(1, 16))
