"""The grammar of delimited text. Arrow reads regular files alone; this finds headers and explains faults.

The csv module cannot: it gives no offsets, and its limit on the length of a value is global.
"""

import re
from collections.abc import Iterator, Mapping

import pyarrow as pa
import pyarrow.compute as pc

_QUOTED = rb'"(?:[^"]++|"")*+"'
_LINE_END = re.compile(rb"\r\n?|\n")


def _field(delimiter: bytes) -> bytes:
    return rb'(?:%b|[^"%b\r\n][^%b\r\n]*+|)' % (_QUOTED, delimiter, delimiter)


def records(raw: bytes, start: int, delimiter: bytes) -> Iterator[tuple[int, bytes | None]]:
    """The offset and the text of each record that is not empty. The text is None where quotes are wrong."""
    field = _field(delimiter)
    record = re.compile(rb"(%b(?:[%b]%b)*+)(?:\r\n?|\n|\Z)" % (field, delimiter, field))
    while start < len(raw):
        match = record.match(raw, start)
        if match is None or match[1]:
            yield start, match and match[1]
        match = match or _LINE_END.search(raw, start)
        start = match.end() if match else len(raw)


def fields(record: bytes, delimiter: bytes) -> list[str]:
    """A record's values, unquoted and trimmed."""
    if b'"' not in record:
        return [value.strip() for value in record.decode().split(delimiter.decode())]
    values = re.findall(rb"[%b] *(%b)" % (delimiter, _field(delimiter)), delimiter + record)
    return [(v[1:-1].replace(b'""', b'"') if v[:1] == b'"' else v).decode().strip() for v in values]


def with_fields(record: bytes, delimiter: bytes, values: Mapping[int, bytes]) -> bytes:
    """With other values in some columns, and every other byte as it is."""
    pattern = rb"[%b]( *+%b *+|[^%b]*+)" % (delimiter, _QUOTED, delimiter)
    found = re.findall(pattern, delimiter + record)
    return delimiter.join(values.get(column, old) for column, old in enumerate(found))


def quoted(value: str, delimiter: bytes) -> bytes:
    """A cell's text, in quotes where it needs them."""
    text = value.encode()
    return b'"%b"' % text.replace(b'"', b'""') if re.search(rb'["\r\n%b]' % delimiter, text) else text


def has_regular_quotes(body: pa.Buffer, delimiter: bytes) -> bool:
    """Whether quotes only ever enclose whole values. Arrow lets a stray one swallow the rows after it."""
    ends = f"{delimiter.decode()}\\r\\n"
    value = f'(?:"(?:[^"]|"")*"|[^"{ends}]*)'
    offsets = pa.py_buffer(bytes(8) + body.size.to_bytes(8, "little"))
    whole = pa.Array.from_buffers(pa.large_binary(), 1, [None, offsets, body])
    return pc.match_substring_regex(whole, f"\\A(?:{value}[{ends}])*{value}\\z")[0].as_py()


def tidy(body: bytes, delimiter: bytes) -> bytes:
    """Without spaces around quoted values, and with lines that hold no value emptied. Lines stay in place."""
    blank = rb'(?<![^\r\n])(?:[ \t%b]|""(?!"))++(?![^\r\n])' % delimiter
    quoted = rb"(?<![^\r\n%b]) *+(%b) *+" % (delimiter, _QUOTED)
    return re.sub(blank + b"|" + quoted, lambda match: match[1] or b"", body)
