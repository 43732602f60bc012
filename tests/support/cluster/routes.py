"""Calling a replica's routes."""

from contextlib import closing
from http.client import HTTPConnection

# A path with no route: 404 means that the caller was let in.
ANY_PATH, LET_IN = "/anything", 404


def status(serve, path=ANY_PATH, token=None, **headers):
    if token:
        headers["Authorization"] = f"Bearer {token}"
    with closing(HTTPConnection("127.0.0.1", serve.http.port, timeout=10)) as connection:
        connection.request("GET", path, headers=headers)
        return connection.getresponse().status
