"""The checks of `kubevitals doctor`. They read and connect, but store nothing and send nothing."""
