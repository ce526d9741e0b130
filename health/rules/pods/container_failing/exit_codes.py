"""A program's exit codes, in an operator's words."""

EXIT_CODES = {
    0: "Code 0 is a clean exit, but this container is meant to keep running.",
    126: "A shell exits with 126 if its command is not executable.",
    127: "A shell exits with 127 if its command is not found.",
    132: "Code 132 is an illegal instruction: the program may be built for another CPU.",
    137: "Code 137 is SIGKILL. Runtimes don't always notice when that was for want of memory.",
    139: "Code 139 is a segmentation fault.",
    143: "Code 143 is SIGTERM: something asked it to stop.",
}
