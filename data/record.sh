#!/usr/bin/env bash
# The commands that made data/runs/. Run it from the repository's root on an idle GPU to record them afresh.
# Each run names its GPU and gemmscope's version. The files named for a GPU need that one.
set -e

gemmscope overlap wgmma:f16:4096 simt:f32:4096 --match --curve --stamps -o data/runs/overlap-f16-f32.json
gemmscope overlap mma:f64:4096 simt:f64:4096 --match --curve --stamps -o data/runs/overlap-f64-f64.json
gemmscope overlap cublas:f64:128x128x512 cublas:f32:128x128x512 --match --curve -o data/runs/overlap-small-pair.json
gemmscope sweep cublas:f16 wgmma:f16 mma:f16 wmma:f16 hybrid:f32 cublas:f32 simt:f32 --sizes 128..8192 -o data/runs/sweep-square-h100.json
gemmscope overlap wgmma:bf16:4096:slim=yes simt:f32:4096:slim=yes --match --stamps -o data/runs/overlap-sharing-resident.json
gemmscope overlap mma:f64:4096:slim=yes simt:f32:4096:slim=yes --match --stamps -o data/runs/overlap-sharing-resident-f64-f32.json
gemmscope overlap mma:f64:4096:slim=yes simt:f64:4096:slim=yes --match --stamps -o data/runs/overlap-sharing-resident-f64-f64.json
gemmscope overlap mma:f64:4096 simt:f32:4096 --stamps -o data/runs/overlap-sharing-apart.json
gemmscope overlap wgmma:f16:4096:green=32:repeat=5 simt:f32:4096 --stamps -o data/runs/overlap-sharing-split.json
gemmscope arrange cublas:f64:128x128x512 cublas:f32:128x128x512 --match -o data/runs/arrange-f64-f32-small.json
gemmscope arrange cublas:bf16:128x768x768 cublas:f32:128x768x768 --match -o data/runs/arrange-bf16-f32-small.json
gemmscope arrange cublas:f64:4096 cublas:f32:4096 -o data/runs/arrange-f64-f32-4096.json
gemmscope arrange mma:f64:4096 simt:f64:4096 --match -o data/runs/arrange-f64-f64-4096.json
gemmscope arrange cublas:f16:4096 cublas:f32:4096 --match -o data/runs/arrange-f16-f32-4096.json
gemmscope arrange wgmma:f16:4096 simt:f32:4096 --match -o data/runs/arrange-wgmma-f16-f32.json
gemmscope arrange wgmma:bf16:4096 simt:f32:4096 --match -o data/runs/arrange-wgmma-bf16-f32.json
gemmscope arrange mma:f64:4096 simt:f32:4096 --match -o data/runs/arrange-mma-f64-f32.json
gemmscope arrange cublas:f64:4096 simt:f64:4096 --match -o data/runs/arrange-cublas-f64-f64.json
gemmscope urgent simt:f32:4096 -o data/runs/urgent-f32.json
gemmscope urgent cublas:f16:4096 cublas:f16:256 -o data/runs/urgent-f16-gemm.json
gemmscope shapes --preset gpt2 -o data/runs/shapes-gpt2.json
gemmscope shapes --preset llama3-8b --tokens 2048 --backward -o data/runs/shapes-llama3-8b.json
gemmscope modes cublas:f64:4096 -o data/runs/modes-f64-4096.json
gemmscope modes cublas:f32:4096 -o data/runs/modes-f32-4096.json
gemmscope modes cublas:f16:4096 -o data/runs/modes-f16-4096.json
gemmscope modes cublas:bf16:4096 -o data/runs/modes-bf16-4096.json
gemmscope modes cublas:i8:4096 -o data/runs/modes-i8-4096.json
gemmscope modes cublas:f64:1024 -o data/runs/modes-f64-1024.json
gemmscope modes cublas:f64:2048 -o data/runs/modes-f64-2048.json
gemmscope modes cublas:f64:8192 -o data/runs/modes-f64-8192.json
gemmscope overlap cublas:f64:4096 simt:f64:4096 --match --counters -o data/runs/overlap-counters.json
gemmscope trace -o data/runs/trace-contraction.json examples/contraction.py
gemmscope trace -o data/runs/trace-torch-streams.json examples/torch_streams.py
gemmscope pipes mix -o data/runs/pipes-mix-hmma-ffma.json
gemmscope pipes mix dmma dfma -o data/runs/pipes-mix-dmma-dfma.json
gemmscope pipes mix wgmma ffma -o data/runs/pipes-mix-wgmma-ffma.json
gemmscope pipes pairs -o data/runs/pipes-pairs.json
gemmscope pipes rates -o data/runs/pipes-rates.json
gemmscope shuffle random --axis both -o data/runs/shuffle-random.json
gemmscope shuffle reverse -o data/runs/shuffle-reverse.json
gemmscope shuffle rotate --axis rows -o data/runs/shuffle-rotate.json
gemmscope shuffle transpose -o data/runs/shuffle-transpose.json
gemmscope overlap h2d:64MiB cublas:bf16:8192 d2h:64MiB -o data/runs/overlap-copies.json
gemmscope sweep tiled:f16 cublas:f16 --sizes 256..8192 --load examples/triton_kernel.py -o data/runs/sweep-triton.json
gemmscope overlap attention simt:f32:2048 --match --load examples/torch_work.py -o data/runs/overlap-attention.json
python examples/offset_matrices.py
gemmscope modes f32 --a a.npy --b b.npy -o data/runs/modes-own-matrices.json
rm a.npy b.npy
python examples/layer_matrices.py
gemmscope modes --a activations.npy --b weight.npy --tolerance 1e-3 -o data/runs/modes-ladder.json
rm activations.npy weight.npy
gemmscope advise -o data/runs/advise-train.json examples/train.py
gemmscope advise --try -o data/runs/advise-try-resnet.json examples/resnet.py
python examples/phases.py &
gemmscope monitor --duration 14.4 -o data/runs/monitor-phases.json
wait
gemmscope gemm hybrid:f32:4096 hybrid:f32:8192 cublas:f32:4096 cublas:f32:8192 tf32x3:f32:4096 tf32x3:f32:8192 --load examples/triton_tf32x3.py -o data/runs/gemm-hybrid.json
gemmscope gemm hybrid:f32:4096 hybrid:f32:8192 cublas:f32:4096 cublas:f32:8192 tf32x3:f32:4096 tf32x3:f32:8192 --sustained --load examples/triton_tf32x3.py -o data/runs/gemm-hybrid-sustained.json
gemmscope gemm cublas:f64:8192 cublas:f32:8192 cublas:tf32:8192 cublas:f16:8192 cublas:bf16:8192 cublas:i8:8192 cublas:fp8:8192 cublas:f16:256 -o data/runs/gemm-cublas.json
gemmscope trace -o data/runs/trace-cholesky.json examples/cholesky.py
gemmscope experts cublas:bf16:256x1536x2048:groups=128 -o data/runs/experts-decode.json
gemmscope experts cublas:bf16:32768x1536x2048:groups=128 --torch -o data/runs/experts-training.json
gemmscope bench --torch -o data/runs/bench-h200.json
gemmscope sweep cublas:f16 wgmma:f16 mma:f16 wmma:f16 hybrid:f32 cublas:f32 simt:f32 --sizes 128..8192 -o data/runs/sweep-square-h200.json
nvcc -O2 examples/native.cu -lcublas -lcusolver -o native
gemmscope trace -o data/runs/trace-native.json ./native
rm native
gemmscope trace -o data/runs/trace-magma.json examples/magma_lu.py
