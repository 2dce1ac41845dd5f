"""A table file's text, and the refusal of a file that holds none."""

import codecs
import io
import re
from collections.abc import Iterable
from itertools import filterfalse, islice
from operator import methodcaller

from course_utils.language import tr
from course_utils.system.text import USUAL, guess_encoding, has_few_clues
from course_utils.tables.files import TableError

_CONTROL = re.compile("[\0-\x08\x0e-\x19\x1c-\x1e]")
_FOREIGN_WORD = re.compile(r"[A-Za-z]{0,12}[^\0-\x7f][A-Za-z\x80-\U0010ffff]{0,12}")
_OTHER_FORMAT = re.compile(r'\s*(%PDF-|\{\\rtf|<(\?xml|!doctype|html|table)|(\[\s*)?\{\s*"[^"\n]*"\s*:)', re.I)


def decode(data: bytes, named: str | None) -> tuple[bytes, str]:
    """The text in UTF-8, with every line end as a newline, and a sentence on its encoding."""
    lines = io.BytesIO(data)
    sample = b"".join([lines.read(4096), lines.readline(), _foreign_lines(lines)])
    few_clues = has_few_clues(sample)
    encoding = named or guess_encoding(sample, USUAL if few_clues else (*USUAL, "cp950")).removesuffix("-sig")
    try:
        _refuse_other_formats(data[:40_000].decode(encoding, "replace"))
        text = data.decode(encoding)
        data = data if encoding == "utf-8" else text.encode()
    except UnicodeDecodeError as error:
        row = len((data[: error.start] + b".").splitlines())
        raise TableError(
            tr("Row {row} is not valid {encoding}. Mend it, or pass another `encoding=`.", row=row, encoding=encoding)
        ) from None
    except (LookupError, UnicodeError):
        raise TableError(tr("`encoding={encoding!r}` is not a known text encoding.", encoding=encoding)) from None
    for written, meant in {"\ufeff": "", "\u200b": "", "\r\n": "\n", "\r": "\n"}.items():
        if written[0] in text:
            data = data.replace(written.encode(), meant.encode())
    if b"\0" in (data := data.rstrip(b"\0\x1a")):
        row = data.count(b"\n", 0, data.index(b"\0")) + 1
        raise TableError(tr("Row {row} holds a zero byte, so the file is binary or damaged.", row=row))
    return data, _describe(data, encoding, few_clues)


def _foreign_lines(lines: Iterable[bytes]) -> bytes:
    return b"".join(islice(filterfalse(methodcaller("isascii"), lines), 500))


def _refuse_other_formats(start: str) -> None:
    start = start.rstrip("\0").lstrip("\ufeff")
    if len(_CONTROL.findall(start)) > len(start) / 50 or _OTHER_FORMAT.match(start):
        raise TableError(
            tr("This file is binary, or in a format other than CSV, TSV and xlsx. Save it as one of those.")
        )


def _describe(text: bytes, encoding: str, few_clues: bool) -> str:
    """Any guess can be wrong, and only the reader can tell. So they are shown some of the words that depend on it."""
    note = tr("Encoding: {encoding}.", encoding=encoding)
    sample = _foreign_lines(io.BytesIO(text))[:20_000].decode(errors="ignore")
    words = dict.fromkeys(_FOREIGN_WORD.findall(sample))
    if not words or (codecs.lookup(encoding).name.startswith("utf-8") and not few_clues):
        return note
    shown = ", ".join(map(repr, islice(words, 3)))
    return f"{note} " + tr("It has the words {words}: if they are garbled, pass another `encoding=`.", words=shown)
