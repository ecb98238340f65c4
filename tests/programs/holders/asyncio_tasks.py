# what: held by 40 pending tasks that wait on never, a local of main(), each with a local body of 1 MiB.
# holder: never 30..44
import asyncio
import time


async def handle(event):
    body = bytearray(1 << 20)
    await event.wait()


async def main():
    never = asyncio.Event()
    for _ in range(40):
        asyncio.create_task(handle(never))
    await asyncio.sleep(0)
    time.sleep(1)


asyncio.run(main())
