"""Needs a proxy with TLS (TRUSTED_CERT) before a broker with authentication (SECRET_KEY)."""
import base64
import hmac
import json
import os
import time

import pulsar
import pytest

from support import admin, connect, data, take


def token(role, **claims):
    encode = lambda raw: base64.urlsafe_b64encode(raw).rstrip(b"=")
    body = b".".join(encode(json.dumps(part).encode()) for part in [{"alg": "HS256"}, {"sub": role, **claims}])
    with open(os.environ["SECRET_KEY"], "rb") as key:
        return (body + b"." + encode(hmac.digest(key.read(), body, "sha256"))).decode()


def connect_with(supplied, trusted=True):
    return connect(
        authentication=supplied and pulsar.AuthenticationToken(supplied),
        tls_trust_certs_file_path=os.environ["TRUSTED_CERT"] if trusted else None,
        tls_validate_hostname=True,
        operation_timeout_seconds=5,
    )


@pytest.fixture(autouse=True, scope="module")
def grants():
    for role, actions in [("writer", ["produce"]), ("app", ["produce", "consume"])]:
        admin("POST", f"namespaces/public/default/permissions/{role}", actions, token("root"))


def test_a_role_may_do_what_it_was_granted(plain):
    app, writer = connect_with(token("app")), connect_with(token("writer"))
    consumer = app.subscribe(plain, "s")
    writer.create_producer(plain).send(b"x")
    assert data(take(consumer, 1)) == [b"x"]
    with pytest.raises(pulsar.AuthorizationError):
        writer.subscribe(plain, "other")
    with pytest.raises(pulsar.AuthorizationError):
        connect_with(token("nobody")).create_producer(plain)


def test_no_connection_without_a_good_token_or_trust(plain):
    for client in [connect_with(None), connect_with(token("app", exp=1)), connect_with(token("app"), trusted=False)]:
        with pytest.raises((pulsar.ConnectError, pulsar.AuthenticationError)):
            client.create_producer(plain)


def test_a_supplier_is_asked_for_new_tokens(plain):
    client = connect_with(lambda: token("app", exp=int(time.time()) + 4))
    consumer, producer = client.subscribe(plain, "s"), client.create_producer(plain)
    # None is acknowledged, so a client that had to connect again would see repeats.
    for number in range(18):
        producer.send(b"%d" % number)
        assert data(take(consumer, 1)) == [b"%d" % number]
        time.sleep(0.5)
    client.close()
