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


def has_few_clues(data: bytes) -> bool:
    """Then `µg` may pass for Big5, and `女` for UTF-8."""
    return len(set(data).difference(range(128))) < 5


def _letters(data: bytes) -> bytes:
    """chardet expects prose. Among a table's digits it misreads a column of 男 and 女, and UTF-16's byte order."""
    if b"\0" in data:  # UTF-16 and UTF-32 are known by where their zeros stand
        return re.sub(rb"[!-@]", b"a", data[:4096])
    words = dict.fromkeys(re.findall(rb"[A-Za-z]{0,3}[\x80-\xff][0-\xff]*", data))
    # chardet lets a sample end in half a character. That should count only where the file may really be cut off.
    return b" ".join(words) + (b" " if data[-1:].isascii() or has_few_clues(data) else b"")


def show(text: str) -> None:
    """Print. Where the console lacks a letter, a mark such as ✓ becomes a plain one, and any other an escape."""
    console = getattr(sys.stdout, "encoding", None) or "utf-8"
    if "?" in "✓✗○".encode(console, "replace").decode(console):
        text = text.translate(_PLAIN_MARKS)
    print(text.encode(console, "backslashreplace").decode(console), flush=True)
