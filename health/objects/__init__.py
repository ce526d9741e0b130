"""Kubernetes objects, with only the fields that kubevitals uses.

A field that is not declared here is never decoded, so env values, commands and unrelated annotations cannot be
stored or shown. The structs keep the API's shape: the same decoder reads API responses, dumps and stored versions.
"""
