"""Fixtures for the official client. GEMINGA_URL and PULSAR_URL name the broker and its proxy."""
import os
import subprocess
import sys
import uuid

import pulsar
import pytest

from support import admin, connect


@pytest.fixture
def client():
    client = connect()
    yield client
    client.close()


@pytest.fixture
def namespace():
    name = f"public/n{uuid.uuid4().hex[:12]}"
    admin("PUT", f"namespaces/{name}")
    return name


@pytest.fixture
def plain():
    return f"persistent://public/default/t{uuid.uuid4().hex[:12]}"


@pytest.fixture(params=[0, 3], ids=["plain", "partitioned"])
def topic(request, plain):
    """Each test that takes this runs twice."""
    if request.param:
        admin("PUT", f"{plain}/partitions", request.param)
    return plain


@pytest.fixture(scope="session")
def keys(tmp_path_factory):
    folder = tmp_path_factory.mktemp("keys")
    public, private = str(folder / "public.pem"), str(folder / "private.pem")
    openssl = os.path.join(sys.prefix, "bin", "openssl")
    subprocess.run([openssl, "genrsa", "-out", private, "2048"], check=True, capture_output=True)
    subprocess.run([openssl, "rsa", "-in", private, "-pubout", "-out", public], check=True, capture_output=True)
    return pulsar.CryptoKeyReader(public, private)
