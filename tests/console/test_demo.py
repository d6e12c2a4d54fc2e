import pytest
from django.core.management import CommandError

from console import demo


def test_the_demo_adds_no_signers_to_a_tenant_with_real_members(cast):
    assert cast.supervisor.member.user
    with pytest.raises(CommandError, match="real members"):
        demo.add_people(cast.tenant)
