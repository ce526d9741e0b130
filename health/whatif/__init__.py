"""Predictions: `scale_down`, `eviction_order`, and `drain` and `node_loss` in `disruption`.

Each is a pure function of a snapshot, which needs all Nodes with their loads, but only the pods on the affected
nodes and those of their workloads. A name that the snapshot lacks raises `InputError`.
"""
