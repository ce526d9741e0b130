"""Read saved cluster state: `files` gives bytes, `documents` cuts them up, `contents` sorts, `reader` ties it up."""
