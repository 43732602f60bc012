import time

import pytest

from quotagate.kube.errors import ConfigError
from quotagate.service.install.authority import Authority, renewed, signer
from quotagate.service.install.certificates import MountedFiles

LIFETIME = 600


def test_an_authority_signs_only_long_after_it_was_published_and_well_before_it_expires():
    start = int(time.time())
    authorities, published, signers = [], {}, set()
    for now in range(start, start + 4 * LIFETIME, 10):
        authorities = renewed(authorities, LIFETIME, now)
        for each in authorities:
            published.setdefault(each, now)
        signing = signer(authorities, LIFETIME, now)
        signers.add(signing)
        assert published[signing] == start or now - published[signing] >= LIFETIME / 7
        assert signing.pem.expires - now > LIFETIME / 6
        assert len(authorities) <= 2
    assert len(signers) >= 5


def test_after_a_long_absence_nothing_expired_is_kept():
    now = time.time()
    old = renewed([], LIFETIME, now)
    [fresh] = renewed(old, LIFETIME, now + 2 * LIFETIME)
    assert fresh not in old


async def test_mounted_files_that_are_missing_or_do_not_match_are_an_error(tmp_path):
    with pytest.raises(ConfigError, match=r"tls\.crt"):
        await MountedFiles(tmp_path).load()
    authority = Authority.generate(time.time() + LIFETIME)
    (tmp_path / "ca.crt").write_bytes(authority.pem.certificate)
    (tmp_path / "tls.crt").write_bytes(authority.issue("a.example").certificate)
    (tmp_path / "tls.key").write_bytes(authority.issue("a.example").key)
    with pytest.raises(ConfigError, match="mismatch"):
        await MountedFiles(tmp_path).load()
