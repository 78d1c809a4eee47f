"""Each process multiplies matrices of a size of its own. With an argument, it starts two of them that way."""

import multiprocessing
import os
import sys


def work(rank):
    import cupy

    matrix = cupy.ones((512 * (rank + 1),) * 2, "f4")
    for _ in range(10):
        matrix @ matrix


if __name__ == "__main__" and sys.argv[1:]:
    children = [multiprocessing.get_context(sys.argv[1]).Process(target=work, args=(rank,)) for rank in (0, 1)]
    for child in children:
        child.start()
    for child in children:
        child.join()
elif __name__ == "__main__":
    work(int(os.environ["RANK"]))
