"""From a command's flags, or a function's keywords, to the source of the user's shapes."""

import sys
from pathlib import Path

from gemmscope.core import notation
from gemmscope.core.base import Refusal
from gemmscope.program.read import files, huggingface, presets
from gemmscope.program.read.tally import Understood
from gemmscope.program.shapes.spec import FileSource, PresetSource


def shapes(
    file: str | None,
    *,
    preset: str | None,
    tokens: int | None,
    backward: bool,
    dtype: str | None,
    column_major: bool,
    content: bytes | None = None,
) -> tuple[FileSource | PresetSource, Understood]:
    """With `content`, the file is not opened."""
    chosen = {"dtype": notation.precision(dtype)} if dtype else {}
    if preset and not (file or column_major):
        fields = {"preset": preset.lower(), "backward": backward} | ({} if tokens is None else {"tokens": tokens})
        model = PresetSource.model_validate(fields | chosen)
        return model, presets.read(model)
    if file and not preset:
        source = file_source(file, tokens=tokens, backward=backward, dtype=dtype, column_major=column_major)
        understood = files.read(content_of(file) if content is None else content, source)
        check_tokens(source, understood)
        return source, understood
    raise Refusal(
        "give either a file, which may take --column-major, or --preset, which may take --tokens and --backward"
    )


def file_source(file: str, *, tokens: int | None, backward: bool, dtype: str | None, column_major: bool) -> FileSource:
    chosen = {"dtype": notation.precision(dtype), "cast": True} if dtype else {}
    fields = {"file": file, "column_major": column_major, "tokens": tokens, "backward": backward}
    return FileSource.model_validate(fields | chosen)


def check_tokens(source: FileSource, understood: Understood) -> None:
    if (source.tokens or source.backward) and understood.kind != huggingface.KIND:
        raise Refusal(f"--tokens and --backward are for --preset or a config.json, and {source} is {understood.kind}")


def content_of(file: str) -> bytes:
    if file == "-":
        return files.within_limit(sys.stdin.buffer)
    if not Path(file).exists():
        raise Refusal(
            f"there is no file {file}. A model is given as `--preset gpt2`, and one shape as a table: "
            "`printf 'm,n,k\\n8192,50257,768' | gemmscope shapes -`"
        )
    with Path(file).open("rb") as opened:
        return files.within_limit(opened)
