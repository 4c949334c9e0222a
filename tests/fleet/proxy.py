"""A wire between two loopback ports that can be cut."""

import asyncio
import threading

ASKING, ANSWERING = "requests", "replies"


class Proxy:
    def __init__(self, port, target):
        self.target, self.lost, self.broken = target, set(), set()
        self.loop = asyncio.new_event_loop()
        self.server = self.loop.run_until_complete(asyncio.start_server(self.serve, "127.0.0.1", port))
        threading.Thread(target=self.loop.run_forever, daemon=True).start()

    async def serve(self, reader, writer):
        try:
            far_reader, far_writer = await asyncio.open_connection("127.0.0.1", self.target)
        except OSError:
            writer.transport.abort()
            return
        ends = (writer, far_writer)
        await asyncio.gather(
            self.carry(reader, far_writer, ASKING, ends), self.carry(far_reader, writer, ANSWERING, ends)
        )

    async def carry(self, reader, writer, direction, ends):
        try:
            while data := await reader.read(1 << 16):
                if direction in self.lost:
                    self.broken.add(ends)
                else:
                    writer.write(data)
                    await writer.drain()
        except OSError:
            pass
        if ends not in self.broken:  # over a cut wire, not even the news of a closed connection gets through
            for end in ends:
                end.close()

    def cut(self, *directions):
        """From now on, bytes vanish without a word to either end."""
        self.lost = set(directions)

    def mend(self):
        """Resets the connections that have lost bytes, and returns how many those are."""

        async def reset():
            broken, self.broken, self.lost = self.broken, set(), set()
            for ends in broken:
                for end in ends:
                    end.transport.abort()
            return len(broken)

        return asyncio.run_coroutine_threadsafe(reset(), self.loop).result()
