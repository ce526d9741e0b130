import pytest

from health.text.shortening import shortened
from tests.support.pod_builders import cases

ID = "7168dd8875557846352fc15c5dc86c5ae655e9bb48e4e463f1b43580e65f2791"
VOLUME = "pvc-8c2bf745-a817-410e-bd2b-6656a90cd411"
MOUNT_POINT = f"/var/lib/kubelet/plugins/kubernetes.io/csi/driver.longhorn.io/{ID}/globalmount"
IMAGE = "registry.example/team-0/svc-0:1.0"
PULL = f'Failed to pull image "{IMAGE}": failed to pull and unpack image "{IMAGE}": '
SANDBOX = "Failed to create pod sandbox: rpc error: code = Unknown desc = "
NO_SOCKET = (
    'rpc error: code = Unavailable desc = connection error: desc = \\"transport: Error while dialing: dial unix '
    '/run/containerd/containerd.sock: connect: no such file or directory\\"'
)
RECORDED = {
    "Longhorn under multipath": (
        f'MountVolume.MountDevice failed for volume "{VOLUME}" : rpc error: code = Internal desc = mount failed: exit '
        f"status 32\nMounting command: mount\nMounting arguments: -t ext4 -o defaults /dev/longhorn/{VOLUME} "
        f"{MOUNT_POINT}\nOutput: mount: {MOUNT_POINT}: /dev/longhorn/{VOLUME} already mounted or mount point busy.\n"
        "       dmesg(1) may have more information after failed mount system call.\n",
        "already mounted or mount point busy",
    ),
    "containerd's shim": (
        "Error: failed to create containerd task: failed to start shim: start failed: io.containerd.runc.v2: remove "
        f"pre-existing socket: remove /run/containerd/s/{ID}: no such file or directory: exit status 1: unknown",
        "no such file or directory",
    ),
    "runc": (
        f"{SANDBOX}failed to create containerd task: failed to create shim task: OCI runtime create failed: runc "
        "create failed: unable to start container process: container init was OOM-killed (memory limit too low?): "
        "unknown",
        "was OOM-killed",
    ),
    "the bridge plugin": (
        f'{SANDBOX}failed to setup network for sandbox "{ID}": plugin type="bridge" failed (add): failed to allocate '
        "for range 0: no IP addresses available in range set: 10.244.2.1-10.244.2.254",
        "no IP addresses available",
    ),
    "a private image": (
        f'{PULL}failed to resolve reference "{IMAGE}": pull access denied, repository does not exist or may require '
        "authorization: server message: insufficient_scope: authorization failed",
        "does not exist or may require",
    ),
    "a stopped containerd": (
        f'error killing pod: [failed to "KillContainer" for "app" with KillContainerError: "{NO_SOCKET}", failed to '
        f'"KillPodSandbox" for "f10fc3e5-9d07-4d1a-ba2d-0ecdc9394d4d" with KillPodSandboxError: "{NO_SOCKET}"]',
        "connect: no such file or directory",
    ),
}
# In the words of these programs, with tails longer than any that was recorded.
COMPOSED = {
    "CRI-O with Multus": (
        f"{SANDBOX}failed to create pod network sandbox k8s_web-1_shop_0({ID}): error adding pod shop_web-1 to CNI "
        'network "multus-cni-network": plugin type="multus-shim" failed (add): dial tcp 10.96.0.1:443: connect: '
        f'connection refused: StdinData: {{"binDir":"/var/lib/cni/bin","containerID":"{ID}","netns":"/run/netns/{ID}",'
        f'"clusterNetwork":"/host/run/multus/cni/net.d/10-ovn-kubernetes.conf","sandbox":"{ID}"}}',
        "connect: connection refused",
    ),
    "a full disk, and then the clean-up": (
        f"{PULL}failed to extract layer sha256:{ID}: write /var/lib/containerd/tmpmounts/usr/lib/libbig.so: no space "
        f"left on device: failed to unmount /var/lib/containerd/tmpmounts/{ID}: failed to remove snapshot {ID}: failed "
        f"to release lease {ID}: context deadline exceeded: unknown",
        "no space left on device",
    ),
    "a URL whose words are no cause": (
        f"{PULL}failed to copy: tls: failed to verify certificate: x509: certificate signed by unknown authority: see "
        f"https://registry.example/help/unauthorized/{ID}?error=toomanyrequests&trace={ID}{ID}{ID}",
        "x509: certificate signed by unknown authority",
    ),
}


@pytest.mark.parametrize("limit", [140, 160, 200, 400])
@pytest.mark.parametrize(("message", "cause"), **cases(RECORDED | COMPOSED))
def test_the_cause_is_kept_with_what_was_tried(message, cause, limit):
    short = shortened(message, limit)

    assert cause in short
    assert short.startswith(message[:20])
    assert len(short) <= limit + len(" … ")


@pytest.mark.parametrize("before", range(0, 600, 7))
def test_the_cause_is_kept_wherever_it_is_and_when_shortened_again(before):
    short = shortened(f"{'a' * before}: connection refused: {'z' * (600 - before)}", 160)

    assert "connection refused" in short
    assert "connection refused" in shortened(short, 160)
    assert len(short) <= 160 + len(" … ")


def test_with_no_known_cause_the_middle_is_cut_out():
    assert shortened("a" * 100 + "z" * 100, 30) == "a" * 10 + " … " + "z" * 20


def test_a_short_message_only_becomes_one_line():
    assert shortened("mount failed:\nconnection refused\n") == "mount failed: connection refused"
