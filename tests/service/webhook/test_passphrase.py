import asyncio

from quotagate.service.webhook import passphrase
from quotagate.service.webhook.passphrase import Passphrase


async def test_a_phrase_outlives_its_renewal_for_a_while_and_no_longer(monkeypatch):
    steps = asyncio.Queue()
    yield_once = asyncio.sleep
    monkeypatch.setattr(passphrase.asyncio, "sleep", lambda _: steps.get())
    phrase, told = Passphrase(lambda: True), []

    async def step():
        steps.put_nowait(None)
        await yield_once(0)

    running = asyncio.create_task(phrase.run(lambda: None, lambda: told.append(phrase.current)))
    await yield_once(0)
    first = phrase.current
    await step()
    assert told == [phrase.current] != [first]
    assert phrase.accepts(first, False) and phrase.accepts(phrase.current, True)
    await step()
    assert not phrase.accepts(first, False) and phrase.accepts(phrase.current, False)
    running.cancel()
