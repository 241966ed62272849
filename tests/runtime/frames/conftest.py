"""Packs and a kernel that the tests of frames share."""

import functools

import pytest

import tessgen as tg
from support import manifests
from support.frames import SIZE, plain_kernel


@pytest.fixture(scope="session")
def load(tmp_path_factory):
    def pack(manifest, **options):
        return tg.load_pack(manifests.written(tmp_path_factory.mktemp("pack"), manifest), **options)

    return pack


@pytest.fixture(scope="session")
def detector(load):
    return functools.cache(lambda pixels=None, batch=1: load(manifests.detector(batch), pixels=pixels))


@pytest.fixture(scope="session")
def kernel():
    return plain_kernel(SIZE, format="nv12")
