"""Training with much of what real scripts have. It prints a digest of all that it computes and saves."""

import hashlib
import io
import sys

import torch
from torch import nn
from torch.utils.checkpoint import checkpoint
from torch.utils.data import DataLoader, TensorDataset

DEVICE = "cuda" if torch.version.cuda else "cpu"


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.drop, self.last = nn.Linear(8, 24), nn.Dropout(), nn.Linear(24, 1)

    def forward(self, x):
        hidden = checkpoint(self.first, x, use_reentrant=False)  # first
        hidden = self.drop(hidden) @ torch.eye(24, device=DEVICE)  # product
        return self.last(hidden)  # last


torch.manual_seed(0)
net, head = Net().to(DEVICE), nn.Linear(1, 1).to(DEVICE)
compiled_head = torch.compile(head, backend="eager", fullgraph=True)
optimizer = torch.optim.Adam([*net.parameters(), *head.parameters()])
schedule = torch.optim.lr_scheduler.StepLR(optimizer, 5)
loader = DataLoader(TensorDataset(torch.randn(256, 8), torch.randn(256, 1)), 4, shuffle=True, num_workers=1)
with torch.no_grad():
    for _ in range(5):
        net(torch.randn(4, 8, device=DEVICE))
for index, (x, y) in enumerate(loader):
    loss = nn.MSELoss()(compiled_head(net(x.to(DEVICE))), y.to(DEVICE))
    loss.backward()  # backward
    if index % 2:
        optimizer.step()  # step
        optimizer.zero_grad()
        schedule.step()
    if index == 6 and "profile" in sys.argv:
        with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
            x @ x.T
        print("aten::mm" in [event.name for event in profile.events()])
saved = io.BytesIO()
torch.save([weight.cpu().tolist() for weight in net.parameters()], saved)
print(hashlib.sha256(saved.getvalue()).hexdigest(), sorted(vars(net)), torch.rand(1).item())
print(dict(torch._dynamo.utils.counters["stats"]))
