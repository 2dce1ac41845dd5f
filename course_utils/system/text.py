"""From bytes to text in an encoding that nobody has named, and from text to a console that may lack its letters."""

import codecs
import re
import sys
from collections.abc import Sequence

USUAL = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "gb18030", "cp1252")
_PLAIN_MARKS = str.maketrans("✓✗○", "+x.")


def guess_encoding(data: bytes, among: Sequence[str] = USUAL) -> str:
    """The likeliest of these encodings. It is UTF-8 for plain ASCII, and for bytes that are no text at all."""
    import chardet

    shown = _letters(data)
    found = chardet.detect(shown, include_encodings=among, max_bytes=len(shown) + 1, no_match_encoding=among[-1])
    return codecs.lookup(found["encoding"] or "utf-8").name.replace("ascii", "utf-8")


def _letters(data: bytes) -> bytes:
    """chardet expects prose. Among a table's digits it misreads a column of 男 and 女, and UTF-16's byte order."""
    if b"\0" in data:  # UTF-16 and UTF-32 are known by where their zeros stand
        return re.sub(rb"[!-@]", b"a", data[:4096])
    words = dict.fromkeys(re.findall(rb"[A-Za-z]{0,3}[\x80-\xff][0-\xff]*", data))
    return b"".join(word + b" " for word in words)  # without its space, a last letter could be half of a longer one


def show(text: str) -> None:
    """Print. Where the console lacks a letter, a mark such as ✓ becomes a plain one, and any other an escape."""
    console = getattr(sys.stdout, "encoding", None) or "utf-8"
    if "?" in "✓✗○".encode(console, "replace").decode(console):
        text = text.translate(_PLAIN_MARKS)
    print(text.encode(console, "backslashreplace").decode(console), flush=True)
