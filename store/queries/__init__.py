"""What pages and the API show. Both ask through a `Viewpoint`, so they can't disagree, or show too much."""
