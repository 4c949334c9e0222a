"""A reader of segments, written from docs/internals/formats.md alone."""

import base64
import ctypes
import io
import itertools
import json
from datetime import datetime

WRAP = 1 << 64


def varint(stream):
    byte = stream.read(1)[0]
    return byte if byte < 0x80 else byte & 0x7F | varint(stream) << 7


class Sequence:
    def __init__(self, directory, count, has_remainders):
        self.count, self.first = count, varint(directory)
        self.divisor = varint(directory) if count > 1 else 0
        self.remainders = [varint(directory), varint(directory)] if has_remainders and self.divisor > 1 else []
        self.slope, form = (varint(directory), varint(directory)) if self.divisor else (0, 63)
        self.shift, self.follows = form & 63, form >> 6
        self.symbol_count, self.size = (0, 0) if self.shift == 63 else (count - 1, varint(directory))

    def take(self, bits, symbols):
        plain, self.residuals = int.from_bytes(bits.read(self.size), "little"), []
        for symbol in symbols.read(self.symbol_count):
            high, length = (symbol, self.shift) if symbol < 16 else (4 + symbol % 4, self.shift + symbol // 4 - 2)
            plain, low = divmod(plain, 1 << length)
            zigzag = high << length | low
            self.residuals.append(~(zigzag >> 1) if zigzag & 1 else zigzag >> 1)

    def values(self, times=None):
        residuals = itertools.accumulate(self.residuals) if self.follows else iter(self.residuals)
        values = [self.first]
        for before, after in itertools.pairwise(times or range(self.count)):
            step = ((self.slope * (after - before) + 32768) % WRAP >> 16) + next(residuals, 0)
            values.append((values[-1] + step * self.divisor) % WRAP)
        for place, remainder in enumerate(self.remainders, -2):
            values[place] = (values[place] + remainder) % WRAP
        return values


def unpack(frame, size):
    symbols = ctypes.create_string_buffer(size)
    sizes = ctypes.c_size_t(size), ctypes.c_size_t(len(frame))
    assert ctypes.CDLL("libzstd.so.1").ZSTD_decompress(symbols, sizes[0], frame, sizes[1]) == size
    return symbols.raw


def points_of(record):
    """Each (metric, device, time, value) that a segment holds. Of a downsampled column those are the kept
    points."""
    stream, sequences, columns = io.BytesIO(record[11:-4]), [], []

    def sequence(count):
        sequences.append(Sequence(stream, count, flags & 4))
        return sequences[-1]

    def some_of(count):
        missing = varint(stream)
        return (sequence(count - missing) if missing else None), count - missing

    for _name in range(3):
        stream.read(varint(stream))
    stream.read(8)
    start, flags, samples, column_count, _span = (varint(stream) for _ in range(5))
    offsets = sequence(samples)
    for _ in range(column_count):
        key, (places, count) = (varint(stream), varint(stream)), some_of(samples)
        if places:
            varint(stream)
        kept, count = some_of(count) if flags & 1 else (None, count)
        columns.append((key, places, kept, sequence(count)))
        varint(stream)
    bits, symbols = io.BytesIO(stream.read(sum(each.size for each in sequences))), stream.read()
    symbols = io.BytesIO(unpack(symbols, sum(each.symbol_count for each in sequences)) if flags & 2 else symbols)
    for each in sequences:
        each.take(bits, symbols)
    all_times = [start + offset for offset in offsets.values()]
    for key, places, kept, values in columns:
        times = all_times
        for chosen in filter(None, (places, kept)):
            times = [times[place] for place in chosen.values()]
        yield from ((*key, *point) for point in zip(times, values.values(times), strict=True))


def stored_points(site):
    """Every (raw id, host, metric, device, milliseconds, value) in the site's export, sorted, with any repeats."""
    points = []
    for line in site.call("export").stdout.splitlines():
        data = json.loads(line).get("data", {})
        about = data.get("raw_id"), data.get("host")
        if "segment" in data:
            points += [(*about, *point) for point in points_of(base64.b64decode(data["bytes"]))]
        for column in data.get("columns", []):
            start = round(datetime.fromisoformat(data["at"]).timestamp() * 1000)
            points += [(*about, column["metric"], column["device"], start + t, v) for t, v in column["points"]]
    return sorted(points)
