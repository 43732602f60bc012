"""JSON for whatever holds amounts."""

import msgspec

# Part of a card is a subclass of float, which msgspec does not take for one by itself.
to_json = msgspec.json.Encoder(enc_hook=float).encode
