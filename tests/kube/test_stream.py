import asyncio
import ssl

from aiohttp import web
from aiohttp.test_utils import RawTestServer

from quotagate.kube.client import connect
from quotagate.kube.credentials import Credentials


async def test_a_busy_stream_loses_no_line_and_leaves_its_connection_usable():
    sent = [b"%d" % number * (1 + number % 7 * 500) for number in range(600)]

    async def flood(request):
        response = web.StreamResponse()
        await response.prepare(request)
        for line in sent:
            await response.write(line + b"\n")
            await asyncio.sleep(0)
        return response

    async with RawTestServer(flood) as server:
        source = Credentials(str(server.make_url("")), ssl.create_default_context())
        async with connect(source=source) as client:
            for _ in range(2):
                assert [x async for lines in client.stream("/", {}, 30) for x in lines] == sent
