"""Requests to a test's own server. `python visitor.py UID PORT REQUESTS` makes them as another account."""

import encodings.idna  # noqa: F401 (the other account may be unable to read Python's files)
import http.client
import json
import os
import sys


def ask(port, method, path, headers):
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=60)
    try:
        connection.request(method, path, headers=headers)
        response = connection.getresponse()
        body = response.read().decode() if response.status != 101 else ""
        return {"status": response.status, "headers": dict(response.getheaders()), "body": body}
    finally:
        connection.close()


if __name__ == "__main__":
    uid, port, requests = map(json.loads, sys.argv[1:])
    os.setuid(uid)
    print(json.dumps([ask(port, *request) for request in requests]))
