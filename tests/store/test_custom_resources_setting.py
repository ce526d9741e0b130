"""The setting `custom_resources`."""

import pytest

from health.errors import InputError
from store.config.text import read_config


def config_of(text, folder):
    (folder / "kubevitals.yaml").write_text(text)
    return read_config(folder / "kubevitals.yaml").config


def test_a_cluster_adds_to_the_list_for_all(tmp_path):
    config = config_of("custom_resources: [as.x.io]\nclusters: [{name: prod, custom_resources: [bs.x.io]}]", tmp_path)
    assert config.policy_for("prod").custom_resources == ["as.x.io", "bs.x.io"]
    assert config.policy_for("other").custom_resources == ["as.x.io"]


@pytest.mark.parametrize(
    "name", ["certificates", "Certificate.cert-manager.io", "ingresses.networking.k8s.io", "a/b.c.io"]
)
def test_what_is_no_custom_resource_is_refused(name, tmp_path):
    with pytest.raises(InputError, match="kubectl get crd"):
        config_of(f"custom_resources: [{name}]", tmp_path)
