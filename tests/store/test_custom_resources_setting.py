"""The setting `custom_resources`."""

import pytest

from health.errors import InputError
from store.config.text import read_config


def test_a_cluster_adds_to_the_list_for_all():
    config = read_config("custom_resources: [as.x.io]\nclusters: [{name: prod, custom_resources: [bs.x.io]}]", "f")
    assert config.policy_for("prod").custom_resources == ["as.x.io", "bs.x.io"]
    assert config.policy_for("other").custom_resources == ["as.x.io"]


@pytest.mark.parametrize(
    "name", ["certificates", "Certificate.cert-manager.io", "ingresses.networking.k8s.io", "a/b.c.io"]
)
def test_what_is_no_custom_resource_is_refused(name):
    with pytest.raises(InputError, match="kubectl get crd"):
        read_config(f"custom_resources: [{name}]", "f")
