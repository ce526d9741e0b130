#!/usr/bin/env python3
import os
import sys

from django.core.management import execute_from_command_line

from health.errors import InputError

if __name__ == "__main__":
    os.environ.setdefault("DJANGO_SETTINGS_MODULE", "kubevitals.settings")
    try:
        execute_from_command_line(sys.argv)
    except InputError as error:
        sys.exit(f"kubevitals: {error}")
