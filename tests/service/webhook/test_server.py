import asyncio
import io
import json
from base64 import b64decode

import aiohttp
import msgspec
import pytest

from quotagate.sandbox.processes import free_port
from quotagate.service.addresses import Address
from quotagate.service.metrics.registry import Metrics
from quotagate.service.webhook.review import Review, Verdict, decode_reply, encode_reply, pointer
from quotagate.service.webhook.server import MOST_BODY_BYTES, WebhookServer

PATCH = [{"op": "add", "path": pointer("metadata", "a/b~c"), "value": "é"}]
REVIEW = json.dumps({"request": {"uid": "u", "operation": "CREATE"}})


async def patch_everything(call):
    return msgspec.json.decode(call.body, type=Review[dict]).request.uid, Verdict("x", PATCH)


async def post(data, path="/pods/phrase", *, off=False):
    address = Address("127.0.0.1", free_port())
    server = WebhookServer({"/pods": patch_everything}, Metrics(), lambda: off, lambda *_: True)
    async with (
        server.listen(address, None),
        aiohttp.ClientSession() as session,
        session.post(f"http://{address}{path}", data=data) as response,
    ):
        return response.status, await response.read()


async def test_a_review_gets_its_uid_and_patch_back():
    status, body = await post(REVIEW)
    response = json.loads(body)["response"]
    assert (status, response["uid"], response["allowed"]) == (200, "u", True)
    assert json.loads(b64decode(response["patch"]))[0]["path"] == "/metadata/a~1b~0c"


async def test_while_switched_off_everything_passes_unchanged():
    _, body = await post(REVIEW, off=True)
    assert json.loads(body)["response"] == {"uid": "u", "allowed": True}


@pytest.mark.parametrize("body", [b"", b"\xff", b"{}", b'{"request":' + b"[" * 100_000])
async def test_what_is_not_a_review_is_a_bad_request(body):
    assert (await post(body))[0] == 400


@pytest.mark.parametrize(("other_leader", "connection"), [(None, None), ("elsewhere", "close")])
async def test_only_a_follower_hangs_up_after_its_answer(other_leader, connection):
    address = Address("127.0.0.1", free_port())
    server = WebhookServer(
        {"/pods": patch_everything}, Metrics(), lambda: False, lambda *_: True, lambda: other_leader
    )
    async with (
        server.listen(address, None),
        aiohttp.ClientSession() as session,
        session.post(f"http://{address}/pods/phrase", data=REVIEW) as response,
    ):
        assert (response.status, response.headers.get("Connection")) == (200, connection)


async def test_other_paths_are_not_found():
    assert (await post(REVIEW, "/metrics"))[0] == 404


async def test_a_body_past_the_limit_is_refused_whether_or_not_it_gives_its_length():
    async def chunks():
        for _ in range(MOST_BODY_BYTES // 2**20 + 1):
            yield b" " * 2**20

    assert (await post(io.BytesIO(b" " * (MOST_BODY_BYTES + 1))))[0] == 413
    assert (await post(chunks()))[0] == 413


@pytest.mark.parametrize("verdict", [Verdict("x", PATCH, None, ("w",)), Verdict("x", None, "no")])
def test_a_verdict_survives_forwarding(verdict):
    assert decode_reply(encode_reply("u", verdict))[1:] == verdict[1:]


async def test_a_caller_that_hangs_up_halfway_is_not_an_error(caplog):
    address = Address("127.0.0.1", free_port())
    server = WebhookServer({"/pods": patch_everything}, Metrics(), lambda: False, lambda *_: True)
    async with server.listen(address, None), aiohttp.ClientSession() as session:
        _, writer = await asyncio.open_connection(*address)
        writer.write(b"POST /pods/phrase HTTP/1.1\r\nHost: h\r\nContent-Length: 9\r\n\r\n{")
        for step in (writer.close, lambda: None):
            async with session.post(f"http://{address}/pods/phrase", data=REVIEW) as response:
                assert response.status == 200
            step()
    assert caplog.records == []
