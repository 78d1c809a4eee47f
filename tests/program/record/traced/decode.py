"""transformers: a Llama of 1B parameters decodes token by token. Run it with and without a trace for the overhead."""

import statistics
import time

import torch
from transformers import LlamaConfig, LlamaForCausalLM

sizes = {"hidden_size": 2048, "intermediate_size": 8192, "num_hidden_layers": 16, "num_key_value_heads": 8}
with torch.device("cuda"):
    model = LlamaForCausalLM(LlamaConfig(**sizes)).bfloat16()


@torch.inference_mode()
def decode(tokens):
    """Milliseconds for each token. The model has no end to wait for, since its weights are random."""
    ids, cache, times = torch.ones((1, 16), dtype=torch.long, device="cuda"), None, []
    for _ in range(tokens):
        began = time.perf_counter()
        output = model(ids, past_key_values=cache)
        ids, cache = output.logits[:, -1:].argmax(-1), output.past_key_values
        ids.item()
        times.append(1000 * (time.perf_counter() - began))
    return times


# cuDNN's attention builds a plan for each new length, which would be most of the time.
torch.backends.cuda.enable_cudnn_sdp(False)
if __name__ == "__main__":
    times = decode(204)[4:]
    print(f"mean {statistics.mean(times):.2f} ms a token, median {statistics.median(times):.2f}")
