"""`gemmscope doctor`: what is wrong with this box, and the command that fixes it."""
