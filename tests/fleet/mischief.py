"""What a bad road does to records: it repeats, shuffles, delays, cuts and corrupts them."""

import collections
import struct
from dataclasses import dataclass

HEAD, TAIL, CHUNK = 9, 4, 1


@dataclass(eq=False)
class Record:
    content: bytes
    subject: tuple  # cluster, raw id, host, token
    times: list  # of a chunk's samples, or the one of an event
    is_chunk: bool


def read_record(content):
    """By docs/internals/formats.md, as far as the times."""
    rest = iter(content[HEAD + 2 :])

    def varint():
        byte = next(rest)
        return byte if byte < 0x80 else byte & 0x7F | varint() << 7

    def take(size):
        return bytes(next(rest) for _ in range(size))

    subject = (*(take(varint()).decode() for _ in range(3)), take(8))
    times, step, is_chunk = [varint()], 0, content[HEAD] == CHUNK
    for _ in range(varint() - 1 if is_chunk else 0):
        zigzag = varint()
        step += zigzag >> 1 ^ -(zigzag & 1)
        times.append(times[-1] + step)
    return Record(content, subject, times, is_chunk)


def read_records(stream):
    at = 0
    while at < len(stream):
        size = HEAD + struct.unpack_from("<I", stream, at + HEAD - 4)[0] + TAIL
        yield read_record(stream[at : at + size])
        at += size


class Road:
    """Hands out items over a number of rounds, each about when it is due. After the last round come stragglers."""

    def __init__(self, chance, rounds):
        self.chance, self.rounds = chance, rounds
        self.due = collections.defaultdict(list)
        self.counts = collections.Counter()

    def later(self, due):
        return self.chance.choice([self.chance.randint(due, self.rounds), self.rounds])

    def send(self, item, due):
        due = min(max(due, 0), self.rounds - 1)
        luck = self.chance.random()
        self.due[self.later(due) if luck < 0.08 else due].append(item)
        if luck > 0.9:
            self.due[self.chance.choice([due, self.later(due)])].append(item)
        self.counts.update(delayed=int(luck < 0.08), repeated=int(luck > 0.9))

    def arrivals(self, number):
        items = self.due.pop(number, [])
        return self.chance.sample(items, len(items))


class RecordRoad(Road):
    """Also damages records. Some of those come again whole, and some are gone for good."""

    def __init__(self, chance, rounds, stream, round_of):
        super().__init__(chance, rounds)
        self.damaged, self.gaps = [], []
        records = list(read_records(stream))
        doomed = self.choose_doomed(records)
        for record in records:
            due = min(max(round_of(record.times[-1]), 0), rounds - 1)
            if record in doomed or chance.random() < 0.01:
                self.damaged.append(self.damage(record.content))
                self.due[due].append(self.damaged[-1])
            if record not in doomed:
                self.send(record.content, due)
        self.counts.update(damaged=len(self.damaged), destroyed=len(doomed))

    def choose_doomed(self, records):
        """Full chunks between two that stay. Their loss leaves a gap of known length, but every total."""
        chunks, doomed = collections.defaultdict(list), set()
        for record in records:
            if record.is_chunk:
                chunks[record.subject].append(record)
        for (_, raw_id, _, _), own in chunks.items():
            for place in range(3, len(own) - 2, 3):
                if self.chance.random() < 0.02:
                    doomed.add(own[place])
                    self.gaps.append((raw_id, own[place - 1].times[-1], own[place + 1].times[0]))
        return doomed

    def damage(self, content):
        if self.chance.random() < 0.5:  # by more than the checksum, which the next bytes could complete by chance
            return content[: self.chance.randrange(HEAD, len(content) - TAIL)]
        place = self.chance.randrange(len(content))
        return content[:place] + bytes([content[place] ^ 1 << self.chance.randrange(8)]) + content[place + 1 :]
