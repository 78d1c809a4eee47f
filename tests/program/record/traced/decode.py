"""transformers: a Llama of 1B parameters decodes token by token, in turn with an untraced twin on the same core.

A VM's speed can change twofold within a second, so only steps that alternate can be compared. Prints their times in ms.
"""

import json
import os
import subprocess
import sys
import time

TOKENS = 200


def decoder():
    """Returns what decodes one token. The model has no end to wait for, since its weights are random."""
    import torch
    from transformers import LlamaConfig, LlamaForCausalLM

    # cuDNN's attention builds a plan for each new length, which would be most of the time.
    torch.backends.cuda.enable_cudnn_sdp(False)
    sizes = {"hidden_size": 2048, "intermediate_size": 8192, "num_hidden_layers": 16, "num_key_value_heads": 8}
    with torch.device("cuda"):
        model = LlamaForCausalLM(LlamaConfig(**sizes)).bfloat16()
    ids, cache = torch.ones((1, 16), dtype=torch.long, device="cuda"), None

    @torch.inference_mode()
    def step():
        nonlocal ids, cache
        output = model(ids, past_key_values=cache)
        ids, cache = output.logits[:, -1:].argmax(-1), output.past_key_values
        ids.item()

    # The prompt and the first token load their kernels.
    step(), step()
    # Only now, so that CUDA's threads stay free to run elsewhere.
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    return step


def timed(action):
    began = time.perf_counter()
    action()
    return 1000 * (time.perf_counter() - began)


def follow():
    step = decoder()
    print(flush=True)
    for _ in sys.stdin:
        print(timed(step), flush=True)


def lead():
    untraced = {name: value for name, value in os.environ.items() if "INJECTION" not in name and "_TRACE_" not in name}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, __file__, "twin"], env=untraced, **pipes) as twin:
        times = {"own": [], "twin": [], "away": []}

        def take_the_twins_turn():
            print(file=twin.stdin, flush=True)
            times["twin"].append(float(twin.stdout.readline()))

        step = decoder()
        twin.stdout.readline()
        for _ in range(TOKENS):
            times["own"].append(timed(step))
            times["away"].append(timed(take_the_twins_turn))
    print(json.dumps(times))


if __name__ == "__main__":
    follow() if "twin" in sys.argv else lead()
