"""The demo: incidents recorded on a real kubelet, replayed through the same store and rules."""
